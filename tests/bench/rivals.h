#pragma once

#include <string>
#include <vector>

#include "tests/bench/flock.h"
#include "tests/bench/score.h"
#include "tests/bench/voting.h"

namespace fabricscope::bench {

// 007 and Flock, each under any number of settings, and how they have done so far.
class Rivals {
 public:
  template <class Settings>
  struct Entry {
    Settings settings;
    Hits hits;
  };

  // Under every setting of their grids.
  Rivals();

  void judge(const Topology& topology, const std::vector<Observation>& observations,
             const std::vector<Truth>& truths);
  // Keeps each one's setting with the best F1, and clears its hits.
  void keep_best();

  const Entry<VotingSettings>& voting() const { return voting_.front(); }
  const Entry<FlockSettings>& flock() const { return flock_.front(); }

 private:
  std::vector<Entry<VotingSettings>> voting_;
  std::vector<Entry<FlockSettings>> flock_;
};

// Neither rival knows of cables, nor 007 of devices. So links on most of a device's cables count as
// one claim on the device, and both directions of a cable as one on the cable.
std::set<std::string> merge_claims(const Topology& topology, const std::vector<sim::Place>& named);

}  // namespace fabricscope::bench
