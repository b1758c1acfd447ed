#pragma once

#include <vector>

#include "analyzer/counters/pauses.h"

namespace fabricscope::analyzer {

// Where pauses begin, and all that they hold back. No link is in two trees.
struct PauseTree {
  enum class Origin : uint8_t {
    kReceiver,  // NICs of one host
    kFullLink,  // a switch that has more for one link than that can carry
    kSwitch,    // a switch that pauses although nothing pauses it
    kUnseen,    // a switch whose own links out have no pause counters
    kCycle,     // switches that pause one another in a ring
  };

  Origin origin = Origin::kReceiver;
  DeviceId device{};  // for a cycle, any of its switches
  LinkId full_link{};
  // The links into the origin, the most paused first; or those of the cycle, in order.
  std::vector<PausedLink> roots;
  std::vector<PausedLink> branches;
  std::vector<DeviceId> switches;

  bool is_stalled() const;
  // Of the roots.
  Interval seen() const;
};

// Follows the pauses of the moment downstream, once a tick for all who ask.
class PauseWatch {
 public:
  explicit PauseWatch(PauseOptions options = {}) : options_(options), finder_(options) {}

  // Those that are worst stalled come first.
  const std::vector<PauseTree>& trees(const Evidence& evidence);

 private:
  PauseOptions options_;
  PauseFinder finder_;
  std::pair<uint64_t, Time> as_of_;
  std::vector<PauseTree> trees_;
};

}  // namespace fabricscope::analyzer
