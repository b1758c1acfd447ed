#pragma once

#include <map>

#include "tests/sim/simulation.h"

namespace fabricscope::sim {

// What Slurm would list.
void schedule(Simulation& sim, const std::map<std::string, std::vector<std::string>>& jobs);

// Healthy jobs that fill a fabric whose counters are read. For four seconds in five every link is
// at 90 to 100% of what its pauses leave, with up to 40% of its packets marked. Each placement of
// the jobs overloads other links, with deep queues, and each checkpoint is an incast.
class Training {
 public:
  static constexpr Duration kPlacementLasts = 30min;
  static constexpr Duration kCheckpointLasts = 4min;

  // Without PFC, overloaded links drop up to one packet in 300 instead, which NICs send again.
  Training(Simulation& sim, bool has_pfc, uint64_t seed);

  // Returns the kind of each incident that it saw, by id, under the gravest severity that it had.
  std::map<std::string, std::map<std::string, std::string>> run_for(Duration duration);

 private:
  void place_jobs();
  void load_links(bool is_communicating, bool is_checkpointing);

  Simulation& sim_;
  bool has_pfc_;
  Dice dice_;
  int64_t second_ = 0;
  std::map<LinkId, double> overloaded_;  // and the share of packets that each drops
  PortId storage_{};
};

}  // namespace fabricscope::sim
