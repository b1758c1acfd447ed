#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/sim/simulation.h"

namespace fabricscope::bench {

// What a scenario draws its faults from.
struct Draw {
  const Topology& topology;
  sim::Dice& dice;
  // Of this round.
  const std::vector<sim::Fault>& earlier;

  LinkId any_link() const { return LinkId{dice.below(topology.link_count())}; }
  PortId any_nic() const { return dice.any_of(topology.nics()); }
  // Between two switches. The fabric must have one.
  LinkId fabric_link() const;
  LinkId uplink() const { return LinkId{number(fabric_link()) & ~1U}; }
  sim::Place host() const { return sim::Place::device(topology, topology.owner(any_nic())); }
  sim::Place leaf() const {
    return sim::Place::device(topology, topology.owner(far_end(any_nic())));
  }
  sim::Place spine() const { return sim::Place::device(topology, topology.to_device(uplink())); }
  sim::Place any_switch() const;
};

// One kind of fault, injected a few at a time into each of several fabrics.
struct Scenario {
  // What happens at a fault's switch shortly before it, and leaves traced paths stale.
  enum class Rerouting : uint8_t { kNone, kDrain, kRehash };
  struct Deadline {
    Duration within;
    double share = 0.95;
  };

  std::string suite;
  std::string name;
  std::string summary;
  std::function<sim::Fault(const Draw&)> draw;
  uint32_t faults = 60;
  std::vector<sim::Fabric> fabrics;
  // The fabric and the seed are filled in for each run.
  sim::Options options;

  uint32_t at_once = 3;
  // Whether the faults of a round may share no device.
  bool apart = true;
  Rerouting rerouting = Rerouting::kNone;
  // From the end of the warm-up to the first fault.
  Duration quiet = 2min;
  // Faults last until all have been named and a while longer, within these limits.
  Duration shortest{};
  Duration patience = 3min;

  // Whether 007 and Flock can say anything about it.
  bool is_loss = true;
  // Paths cannot identify the component, so it is enough that the listed set holds it.
  bool blind = false;
  std::optional<Deadline> deadline;
};

std::vector<Scenario> all_scenarios();

// "three-tier-256", or "two-tier-256x2" with parallel cables.
std::string label_of(const sim::Fabric& fabric);

}  // namespace fabricscope::bench
