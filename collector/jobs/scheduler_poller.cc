#include "collector/jobs/scheduler_poller.h"

#include <condition_variable>

#include "collector/jobs/marked_table.h"
#include "common/process/command.h"

namespace fabricscope::collector {

SchedulerPoller::SchedulerPoller(Scheduler scheduler)
    : scheduler_(std::move(scheduler)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

std::optional<SchedulerPoller::Poll> SchedulerPoller::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(newest_, std::nullopt);
}

void SchedulerPoller::run(const std::stop_token& stop) {
  std::condition_variable_any pause;
  while (!stop.stop_requested()) {
    const auto began = std::chrono::steady_clock::now();
    JobListing listed = ask(stop);
    const auto took =
        std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now() - began);
    std::unique_lock lock(mutex_);
    newest_ = Poll{std::move(listed), took};
    // Counted from the answer, so that a scheduler that is struggling gets its rest.
    pause.wait_for(lock, stop, scheduler_.interval, [] { return false; });
  }
}

JobListing SchedulerPoller::ask(const std::stop_token& stop) const {
  // Room for the 150,000 pods that Kubernetes allows, at 400 bytes each.
  constexpr size_t kMostListingBytes = 64 << 20;
  const std::string mark = draw_mark();
  std::vector<std::string> argv = scheduler_.command;
  for (std::string& argument : scheduler_.arguments(mark)) argv.push_back(std::move(argument));
  const auto output = output_of(std::move(argv), scheduler_.timeout, kMostListingBytes, stop,
                                scheduler_.environment);
  FABRICSCOPE_TRY(output);
  return scheduler_.read(*output, mark);
}

}  // namespace fabricscope::collector
