#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "agent/counters/source.h"

namespace fabricscope::agent {

// Reads one source again and again, backing off while it fails, and leaves the results to be
// fetched. A read that never returns holds up nothing else, not even the destructor.
class SourceThread {
 public:
  struct Outcome {
    Time at;
    Result<Reading> reading;
  };

  // The first reading is after `delay`. Results are timed by `clock`.
  SourceThread(std::unique_ptr<Source> source, SmoothClock clock, Duration interval,
               Duration delay);
  SourceThread(const SourceThread&) = delete;
  SourceThread& operator=(const SourceThread&) = delete;
  ~SourceThread();

  // Oldest first.
  std::vector<Outcome> take();
  // Since when it has been in the middle of a read, if it is.
  std::optional<Time> reading_since() const;

  void ask_to_stop() { stop_.request_stop(); }
  bool has_stopped() const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::stop_source stop_;
  std::thread thread_;
};

}  // namespace fabricscope::agent
