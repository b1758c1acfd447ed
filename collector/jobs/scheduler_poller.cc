#include "collector/jobs/scheduler_poller.h"

#include <condition_variable>

#include "collector/jobs/marked_table.h"
#include "common/process/command.h"

namespace fabricscope::collector {
namespace {

// The roster of jobs is no guide: it keeps the host of a pod that a drain has evicted.
std::optional<std::set<std::string>> hosts_with_jobs(const JobListing& listed) {
  if (!listed) return std::nullopt;
  std::set<std::string> hosts;
  for (const wire::Job& job : *listed) hosts.insert(job.hosts().begin(), job.hosts().end());
  return hosts;
}

}  // namespace

SchedulerPoller::SchedulerPoller(Scheduler scheduler)
    : scheduler_(std::move(scheduler)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

std::optional<SchedulerPoller::Poll> SchedulerPoller::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(newest_, std::nullopt);
}

std::optional<MaintenancePoll> SchedulerPoller::take_maintenance() {
  const std::lock_guard lock(mutex_);
  return std::exchange(newest_maintenance_, std::nullopt);
}

void SchedulerPoller::run(const std::stop_token& stop) {
  std::condition_variable_any pause;
  while (!stop.stop_requested()) {
    const auto began = std::chrono::steady_clock::now();
    JobListing listed = ask(stop);
    const auto took =
        std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now() - began);
    auto busy = scheduler_.maintenance ? hosts_with_jobs(listed) : std::nullopt;
    std::unique_lock lock(mutex_);
    newest_ = Poll{std::move(listed), took};
    if (busy) {
      lock.unlock();
      auto hosts = ask(*scheduler_.maintenance, stop);
      lock.lock();
      newest_maintenance_ = MaintenancePoll{std::move(hosts), std::move(*busy)};
    } else if (scheduler_.maintenance) {
      newest_maintenance_ = MaintenancePoll{fail("its jobs must be listed first"), {}};
    }
    // Counted from the answer, so that a scheduler that is struggling gets its rest.
    pause.wait_for(lock, stop, scheduler_.interval, [] { return false; });
  }
}

JobListing SchedulerPoller::ask(const std::stop_token& stop) const {
  const std::string mark = draw_mark();
  const auto table = output(scheduler_.command, scheduler_.arguments(mark), stop);
  FABRICSCOPE_TRY(table);
  return scheduler_.read(*table, mark);
}

Result<MaintainedHosts> SchedulerPoller::ask(const MaintenanceQuery& query,
                                             const std::stop_token& stop) const {
  const std::string mark = draw_mark();
  const auto table = output(query.command, query.arguments(mark), stop);
  auto hosts = table ? query.read(*table, mark) : fail(table.error());
  if (!hosts) return fail("{}; {}", hosts.error().message, query.remedy);
  return hosts;
}

Result<std::string> SchedulerPoller::output(std::vector<std::string> command,
                                            std::vector<std::string> arguments,
                                            const std::stop_token& stop) const {
  // Room for the 150,000 pods that Kubernetes allows, at 400 bytes each.
  constexpr size_t kMostListingBytes = 64 << 20;
  for (std::string& argument : arguments) command.push_back(std::move(argument));
  return output_of(std::move(command), scheduler_.timeout, kMostListingBytes, stop,
                   scheduler_.environment);
}

}  // namespace fabricscope::collector
