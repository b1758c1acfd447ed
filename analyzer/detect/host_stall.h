#pragma once

#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

struct HostStallOptions {
  // Within AgentHistory::kStallMemory. A single hiccup of a second or two is any busy host's.
  uint32_t fewest_stalls = 3;
  Duration least_stalled = 5s;
  // A report on a stall comes within seconds of its end.
  Duration current_for = 30s;
  Duration quiet_for = 3min;
};

// host_stall: an agent says that it did not run, for long or again and again. What holds up the
// agent holds up a training job on that host, and with it every other rank.
class HostStallDetector : public Detector {
 public:
  explicit HostStallDetector(HostStallOptions options = {}) : options_(options) {}

  const char* name() const override { return "host_stall"; }
  Family family() const override { return Family::kAgent; }
  std::vector<Finding> detect(const Evidence& evidence) override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  HostStallOptions options_;
};

}  // namespace fabricscope::analyzer
