#pragma once

#include <vector>

#include "tests/bench/observations.h"
#include "tests/sim/fault.h"

namespace fabricscope::bench {

struct FlockSettings {
  // The chance of losing a packet on a path with a faulty component, and on one with none.
  double bad_loss = 0.01;
  double good_loss = 1e-4;
  // Minus the logarithm of a link's prior odds. A device costs five times as much.
  double link_cost = 10;
};

// Flock's inference (Harsh et al., CoNEXT 2023): each leg has a likelihood ratio, averaged over its
// possible paths, and a greedy search adds the link or device that gains most until none pays.
class Flock {
 public:
  Flock(const Topology& topology, const std::vector<Observation>& observations);

  std::vector<sim::Place> localize(const FlockSettings& settings) const;

 private:
  struct Crossing {
    uint32_t component;
    float share;  // of the leg's paths
  };
  struct Row {
    uint32_t sent;
    uint32_t lost;
    std::vector<Crossing> crossings;
  };

  // Only what some lossy leg may cross can gain, so nothing else is kept.
  std::vector<sim::Place> components_;
  std::vector<Row> rows_;
  std::vector<std::vector<std::pair<uint32_t, float>>> rows_of_;  // by component, with shares
};

std::vector<FlockSettings> flock_grid();

}  // namespace fabricscope::bench
