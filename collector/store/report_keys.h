#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "proto/cluster.pb.h"

namespace fabricscope::collector {

// The keys of reports, as ranges of sequence numbers. The highest number alone would not do:
// reports that came through different collectors may reach the log in either order.
class ReportKeys {
 public:
  // Beyond this the oldest hole is closed. Those that last are reports that a spool has dropped.
  static constexpr size_t kMostRanges = 32;

  // An agent that keeps crashing has an epoch for each start. Beyond the first number they are kept
  // for a day, and never beyond the second.
  static constexpr size_t kUsualEpochs = 8;
  static constexpr size_t kMostEpochs = 1024;

  // Returns whether the key is new.
  bool add(Time at, const std::string& agent, uint64_t epoch, uint64_t sequence);
  void forget_before(Time time);

  void read(const stored::LogMarks& marks);
  void write(stored::LogMarks& marks) const;

 private:
  struct Run {
    std::vector<std::pair<uint64_t, uint64_t>> ranges;  // rising, and none touches the next
    Time at;

    void add(uint64_t first, uint64_t last);
  };

  void make_room_for_an_epoch(Time now, const std::string& agent);

  std::map<std::pair<std::string, uint64_t>, Run> runs_;  // by agent and epoch
};

}  // namespace fabricscope::collector
