#pragma once

#include <deque>

#include "analyzer/recovery/recovery.h"
#include "proto/jobs.pb.h"
#include "tests/sim/simulation.h"
#include "tests/support/scratch.h"

namespace fabricscope::recovery {

using sim::Place;
using testing::must;

// 32 NICs on 8 hosts, under 8 leaves whose swp5 to swp8 lead to spine-0 to spine-3.
sim::Options small_fabric(uint64_t seed = 5);

// One live hook named "out", for loss and flaps. `more` are further keys of it, and `beside` of the
// section.
std::string one_hook(const std::string& more = "", const std::string& beside = "");

Result<Policy> policy_from(const std::string& yaml, const std::filesystem::path& folder = "/");

// A simulated fabric with the shipped recovery at work on it. A hook with `effect: disable` takes
// its target's cables out a second after it is called, and is idempotent as hooks must be.
class Operated {
 public:
  struct Call {
    Time at;
    api::HookRequest request;
  };

  explicit Operated(const std::string& policy = one_hook(),
                    const sim::Options& options = small_fabric())
      : Operated(policy, options, sim::build(options.fabric)) {}
  Operated(const std::string& policy, const sim::Options& options, Topology topology);

  void run_for(Duration duration);
  // These return how long it took, or `limit`.
  Duration run_until(const std::function<bool()>& done, Duration limit);
  Duration run_until_state(const std::string& state, Duration limit);
  Duration run_until_calls(size_t count, Duration limit);

  // As kill -9 would: only the journal is left, and the outcomes of running hooks are lost.
  void restart(const std::string& policy = "");

  sim::FaultId lose(const std::string& port, double ratio = 0.05) {
    return sim.inject({.at = sim.link(port), .loss = ratio});
  }
  std::string silence(const std::vector<std::string>& components, Duration length);

  Recovery& recovery() { return *recovery_; }
  Moment moment() const { return {sim.now(), stale}; }
  // Oldest first.
  std::vector<api::Action> actions();
  // Requires that there is one alone.
  api::Action action();
  // The state of each, with the guard of one that is refused, as in "refused: uplinks".
  std::vector<std::string> states();
  // "apply fault", "undo trial" and so on.
  std::vector<std::string> call_reasons() const;
  api::Silence silence_named(const std::string& id);
  // Open, as the API gives them.
  std::vector<api::Incident> incidents();
  // All that it has been thinking, for a failure's message.
  std::string told();

  sim::Simulation sim;
  std::optional<std::string> stale;
  std::vector<Call> calls;
  // The cables that hooks have out, by action.
  std::map<std::string, std::vector<Place>> out;
  // What a call comes to, in place of its effect and success. Nothing leaves it to those.
  std::function<std::optional<HookOutcome>(const api::HookRequest&)> outcome_of;
  // Called between the steps of an action, with the name of the one that is next.
  std::function<void(const std::string& step)> before;
  std::function<void(const api::HookRequest&)> on_call;
  testing::Scratch scratch;
  Duration longest_step{};  // in real time, flushing the journal included

 private:
  void run_second();
  void take_effect(const api::HookRequest& request);

  std::string policy_;
  std::optional<Recovery> recovery_;
  uint64_t restarts_ = 0;
  std::deque<api::HookRequest> running_;
  std::multimap<std::string, sim::FaultId> ports_down_;  // by action
};

api::Order order_by(const std::string& name);

}  // namespace fabricscope::recovery
