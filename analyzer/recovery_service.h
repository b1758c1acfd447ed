#pragma once

#include <list>
#include <thread>

#include "analyzer/recovery/duty.h"
#include "analyzer/recovery/recovery.h"
#include "common/daemon/event_loop.h"
#include "common/daemon/metrics.h"

namespace fabricscope::analyzer {

// Joins recovery to the clock and to its hooks. Each call has a thread of its own, so that no hook
// can hold up the diagnosis.
class RecoveryService {
 public:
  using Staleness = std::function<std::optional<std::string>()>;

  RecoveryService(asio::io_context& io, recovery::Policy policy, recovery::Journal journal,
                  Engine& engine, Staleness stale, std::filesystem::path state_dir);

  // Steps it whenever the log has not for a second.
  Task<> keep_time();
  void step();
  // Call after an operator's order.
  void start_calls();
  // Gives the hooks that are running a few seconds. Any that are left are in doubt.
  Task<> stop();

  recovery::Recovery& recovery() { return recovery_; }
  const recovery::Recovery& recovery() const { return recovery_; }
  recovery::Moment moment() const;
  recovery::Duty& duty() { return duty_; }
  const recovery::Duty& duty() const { return duty_; }
  const std::string& problem() const { return journal_retry_.problem(); }
  bool is_stopping() const { return stopping_; }
  void describe(Scrape& scrape) const;

 private:
  using Threads = std::list<std::jthread>;

  void conclude(Threads::iterator thread, const recovery::HookCall& call,
                const recovery::HookOutcome& outcome);

  asio::io_context& io_;
  Staleness stale_;
  const std::filesystem::path state_dir_;
  recovery::Recovery recovery_;
  recovery::Duty duty_;
  std::map<std::pair<std::string, std::string>, uint64_t> outcomes_;  // by hook and outcome
  Retry journal_retry_{"write the journal of recovery"};
  bool stepped_ = false;
  bool stopping_ = false;
  Signal concluded_;
  Threads threads_;  // last, so that they end before what they use
};

}  // namespace fabricscope::analyzer
