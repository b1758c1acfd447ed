#include "agent/counters/source_thread.h"

#include <condition_variable>
#include <mutex>

namespace fabricscope::agent {
namespace {

// More would wait only if the main thread were stuck.
constexpr size_t kMostWaitingOutcomes = 4;

Result<Reading> read_guarded(Source& source, const std::stop_token& stop) {
  try {
    return source.read(stop);
  } catch (const std::exception& error) {
    return fail("{}", error.what());
  }
}

}  // namespace

struct SourceThread::Shared {
  std::mutex mutex;
  std::condition_variable_any wake;
  std::vector<Outcome> outcomes;
  std::optional<Time> reading_since;
  bool stopped = false;

  void run(Source& source, SmoothClock clock, Duration interval, Duration delay,
           const std::stop_token& stop) {
    uint32_t failures = 0;
    for (auto due = Source::Clock::now() + delay;;) {
      std::unique_lock lock(mutex);
      wake.wait_until(lock, stop, due, [] { return false; });
      if (stop.stop_requested()) return;
      reading_since = clock.now();
      lock.unlock();
      Result<Reading> reading = read_guarded(source, stop);
      failures = reading ? 0 : failures + 1;
      lock.lock();
      reading_since.reset();
      if (outcomes.size() == kMostWaitingOutcomes) outcomes.erase(outcomes.begin());
      outcomes.push_back({clock.now(), std::move(reading)});
      lock.unlock();

      // A slow device gets a rest between readings.
      const auto now = Source::Clock::now();
      due = failures > 0 ? now + back_off(interval, failures)
                         : std::max(due + interval, now + interval / 2);
      if (failures == 0) source.listen(due, stop);
    }
  }
};

SourceThread::SourceThread(std::unique_ptr<Source> source, SmoothClock clock, Duration interval,
                           Duration delay)
    : shared_(std::make_shared<Shared>()),
      thread_([shared = shared_, source = std::move(source), clock, interval, delay,
               stop = stop_.get_token()]() mutable {
        shared->run(*source, clock, interval, delay, stop);
        source.reset();
        const std::lock_guard lock(shared->mutex);
        shared->stopped = true;
      }) {}

SourceThread::~SourceThread() {
  ask_to_stop();
  has_stopped() ? thread_.join() : thread_.detach();
}

std::vector<SourceThread::Outcome> SourceThread::take() {
  const std::lock_guard lock(shared_->mutex);
  return std::exchange(shared_->outcomes, {});
}

std::optional<Time> SourceThread::reading_since() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->reading_since;
}

bool SourceThread::has_stopped() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->stopped;
}

}  // namespace fabricscope::agent
