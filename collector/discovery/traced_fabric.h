#pragma once

#include "collector/discovery/aliases.h"

namespace fabricscope::collector {

// The fabric as traces alone show it.
struct TracedFabric {
  // Stands for the switches that do not answer.
  static constexpr uint32_t kUnseen = Aliases::kNoSwitch;

  struct End {
    uint32_t at = kUnseen;  // position in `switches`
    std::optional<IpAddress> address;
    bool loose = false;  // the address is the switch's, and not just this port's
  };
  struct Trunk {
    End a;
    End b;
    uint32_t traces = 0;  // that have lately crossed it
  };
  struct Drop {
    std::string nic;
    End leaf;
    bool steady = false;  // many traces in a row have begun there
    bool bonded = false;
  };

  std::vector<Aliases::Switch> switches;
  std::vector<Trunk> trunks;
  std::vector<Drop> drops;
};

TracedFabric trace_fabric(const TraceGraph& graph, Aliases aliases);

}  // namespace fabricscope::collector
