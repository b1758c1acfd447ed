#pragma once

#include <set>

#include "analyzer/engine.h"
#include "analyzer/recovery/calls.h"
#include "analyzer/recovery/cover.h"
#include "analyzer/recovery/guards.h"

namespace fabricscope::recovery {

// The analyzer's clock, and why its evidence is not current, if it is not.
struct Moment {
  Time now;
  std::optional<std::string> stale;
};

// Decides what to do about the engine's incidents, and follows each action until it is undone. It
// has no clock and runs nothing: it hands out calls, each only once its intent is in the journal,
// and is told their outcomes.
class Recovery {
 public:
  // A hook that hangs holds up only its own calls, and an undo never waits for an apply.
  static constexpr size_t kMostCallsOfAHook = 4;

  Recovery(Policy policy, Journal journal, analyzer::Engine& engine, Time now);

  // Call after each batch of the log, and once a second without one.
  void step(const Moment& moment);
  std::vector<HookCall> take_calls() { return std::exchange(calls_, {}); }
  void on_outcome(Time now, const std::string& action_id, const HookOutcome& outcome);

  // Operators' orders. Each takes a whole id, and may be given twice. They are in force even if the
  // journal cannot store them, but no hook runs until it can.
  Result<> approve(const Moment& moment, const std::string& id, const api::Order& order);
  Result<> undo(const Moment& moment, const std::string& id, const api::Order& order);
  Result<> mark_repaired(const Moment& moment, const std::string& id, const api::Order& order);
  void pause(Time now, const api::Order& order);
  void resume(const api::Order& order);
  void reset_breaker(const Moment& moment, const api::Order& order);
  Result<std::string> silence(const Moment& moment, const api::SilenceRequest& request);
  Result<> end_silence(const Moment& moment, const std::string& id, const api::Order& order);

  // These give incidents their `actions` and `silenced_by`. For the record, a fault that was there
  // before the work on it began is not silenced.
  void annotate(Time now, std::span<api::Incident> incidents) const;
  void annotate_for_the_record(Time now, std::span<api::Incident> incidents) const;
  api::RecoveryStatus status(const Moment& moment) const;
  // What an operator should know or do.
  std::vector<std::string> warnings() const;
  Journal& journal() { return journal_; }
  const Journal& journal() const { return journal_; }
  const Policy& policy() const { return policy_; }
  bool has_topology() const { return engine_.evidence().now() != Time(); }

 private:
  struct Round;

  void annotate(Time now, std::span<api::Incident> incidents, decltype(&Cover::of) of) const;
  std::optional<std::string> distrust(const Moment& moment) const;
  void follow_evidence(const Moment& moment);
  void propose(const Round& round);
  void consider(const Round& round, const Hook& hook, const OpenFault& fault,
                stored::Action& action);
  void begin(const Round& round, const Hook& hook, const OpenFault& fault, const std::string& by,
             const std::string& text, stored::Action& action);
  void close_if_moot(const Round& round, stored::Action& action);
  std::string why_held(const Round& round, const stored::Action& action) const;
  void tend(const Round& round, stored::Action& action);
  bool may_attempt(const Round& round, stored::Action& action);
  void dispatch(const Round& round);
  void retire_if_spent(const Round& round, stored::Action& action) const;
  Result<stored::Action*> idle_action(const std::string& id);

  const Policy policy_;
  Journal journal_;
  analyzer::Engine& engine_;
  std::vector<HookCall> calls_;
  std::set<std::string> running_;  // ids of actions
  size_t unrecorded_ = 0;          // refusals, for want of room
  Time stepped_at_;
  Time stepped_evidence_;
  Time steady_since_;  // the evidence has been current, with no gap
};

}  // namespace fabricscope::recovery
