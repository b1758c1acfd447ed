#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analyzer/hashing/choice_map.h"
#include "common/base/time.h"

namespace fabricscope::analyzer {

class Evidence;

struct PoolLookOptions {
  // The planner keeps flows for the sake of single links, which evens out a switch's totals and
  // ties its choices only faintly to earlier ones. The test allows for this factor on the odds.
  double planner_bias = 1.5;
  // The same for a link that no leg takes, whose weight is unknown: 400G beside 100G.
  double weight_ratio = 4;
  // Cables that are idle both ways may be drained. They count only if every switch of the pool has
  // half of a group idle, and there are this many switches and links.
  size_t fewest_idle_switches = 3;
  size_t fewest_idle_links = 6;
  // What it takes to name a switch, once its pool is found polarized: odds of 1,000 to 1.
  double evidence_to_name = 6.9;
};

// What the traced legs show of one pool of switches.
struct PoolLook {
  // The legs that crossed `after` took only some links of a later choice.
  struct Example {
    LinkId after{};
    DeviceId at{};
    uint32_t legs = 0;
    uint32_t used = 0;
    uint32_t links = 0;
  };
  struct Legs {
    uint32_t spread = 0;
    uint32_t narrow = 0;
  };

  // Its legs are then flows, as few as the bytes allow, and its example has no `after`.
  bool by_counters = false;
  double evidence = 0;  // as in confinement.h
  // The switches that hash alike, if the evidence is enough, each with its own share of it.
  std::map<DeviceId, double> alike;
  std::vector<LinkId> unused;
  std::vector<LinkId> in_their_groups;  // the unused ones too
  std::vector<LinkId> avoided;          // by the example's legs
  std::optional<Example> example;
  // By the switch of the earlier choice.
  std::map<DeviceId, Legs> onward;
  Time rerouted_at;
};

PoolLook look_at_pool(const Evidence& evidence, const ChoiceMap& map, const ChoiceMap::Pool& pool,
                      const PoolLookOptions& options);

}  // namespace fabricscope::analyzer
