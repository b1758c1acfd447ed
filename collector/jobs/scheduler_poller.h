#pragma once

#include <mutex>
#include <optional>
#include <thread>

#include "collector/jobs/scheduler.h"

namespace fabricscope::collector {

// Asks a scheduler for its jobs and then for its hosts in maintenance, again and again, on a thread
// of its own, one command at a time.
class SchedulerPoller {
 public:
  struct Poll {
    JobListing listed;
    Duration took;
  };

  explicit SchedulerPoller(Scheduler scheduler);

  // Each gives the newest, once.
  std::optional<Poll> take();
  std::optional<MaintenancePoll> take_maintenance();

 private:
  void run(const std::stop_token& stop);
  JobListing ask(const std::stop_token& stop) const;
  Result<MaintainedHosts> ask(const MaintenanceQuery& query, const std::stop_token& stop) const;
  Result<std::string> output(std::vector<std::string> command, std::vector<std::string> arguments,
                             const std::stop_token& stop) const;

  const Scheduler scheduler_;
  std::mutex mutex_;
  std::optional<Poll> newest_;
  std::optional<MaintenancePoll> newest_maintenance_;
  std::jthread thread_;  // last, so that it ends before what it uses
};

}  // namespace fabricscope::collector
