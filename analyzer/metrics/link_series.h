#pragma once

#include "analyzer/metrics/gauges.h"
#include "analyzer/metrics/link_tallies.h"

namespace fabricscope::analyzer {

// The `most` worst by each measure, and whichever of `suspects` are not among them.
struct Selection {
  size_t most = 0;
  std::vector<Component> suspects;
};

void describe_worst_links(const Topology& topology, const LinkTallies& tallies,
                          const Selection& selection, Gauges& gauges);
// Returns every device's loss.
std::vector<float> describe_worst_devices(const Topology& topology, const LinkTallies& tallies,
                                          const Selection& selection, Gauges& gauges);
// Totals from each tier to the next, and the switches whose uplinks differ most in load.
void describe_tiers(const Topology& topology, const LinkTallies& tallies,
                    const Selection& selection, Gauges& gauges);

}  // namespace fabricscope::analyzer
