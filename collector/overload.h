#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/base/time.h"
#include "proto/agent.pb.h"

namespace fabricscope::collector {

// Whether a batch tells of anything but a healthy fabric.
bool has_trouble(const wire::ReportBatch& batch);

struct OverloadOptions {
  // Work waits this long for the loop, again and again for that long. One long pause, as for new
  // plans, is no overload.
  Duration standing_delay = 250ms;
  Duration stands_for = 3s;
  int fewest_delays = 4;
  // Bodies that wait for a commit. A second's reports at the largest size are 8 MB.
  size_t pending_bytes_to_shed = 16 << 20;
  size_t most_pending_bytes = 48 << 20;
  // An agent sends one batch at a time, of 1 MiB at most.
  size_t most_pending_bytes_of_one = 2 << 20;
};

// Decides which reports a collector that cannot keep up leaves in their agents' spools.
class Overload {
 public:
  enum class Verdict : uint8_t {
    kTake,
    kShed,      // it is healthy, and others come first
    kFull,      // there is no room even for trouble
    kFlooding,  // its agent has not waited for its earlier ones
  };

  explicit Overload(OverloadOptions options = {}) : options_(options) {}

  // Call several times a second, with how late the call is.
  void on_delay(Time now, Duration delay);
  // What is taken is pending until the next commit.
  Verdict admit(const std::string& agent, size_t bytes, bool is_trouble);
  void on_commit();

  bool is_shedding() const { return is_behind_ || pending_ >= options_.pending_bytes_to_shed; }

 private:
  OverloadOptions options_;
  Time delayed_since_;
  int delays_ = 0;  // in a row
  bool is_behind_ = false;
  size_t pending_ = 0;
  std::map<std::string, size_t> pending_by_agent_;
};

}  // namespace fabricscope::collector
