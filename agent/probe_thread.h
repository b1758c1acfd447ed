#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "agent/agent.h"
#include "agent/transport/poller.h"

namespace fabricscope::agent {

// Runs an Agent on real transports, on a thread that never waits for a disk, sysfs or HTTP.
class ProbeThread {
 public:
  // These are called on the probing thread, and must only pass the word on.
  struct Callbacks {
    std::function<void(std::vector<wire::Report>)> on_reports;
    std::function<void()> on_breakage;
    std::function<void(std::exception_ptr)> on_crash;
  };

  ProbeThread(std::string name, uint64_t epoch, Callbacks callbacks);
  ~ProbeThread();

  // Calls `use(agent, now)` while the probing waits, so keep it short.
  template <class Use>
  auto with_agent(Use use) {
    const std::lock_guard lock(mutex_);
    return use(agent_, clock_.now());
  }

  // Has the agent run now, as it must after it is given something to do soon.
  void wake() { poller_.interrupt(); }

  // It runs ten times a second at least. This never waits for it.
  Duration since_last_run() const { return clock_.now() - ran_at_.load(); }

  const SmoothClock& clock() const { return clock_; }

 private:
  void loop();

  SmoothClock clock_;
  Callbacks callbacks_;
  Poller poller_;
  std::mutex mutex_;
  Agent agent_;
  std::atomic<Time> ran_at_ = clock_.now();
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace fabricscope::agent
