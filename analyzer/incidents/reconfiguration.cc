#include "analyzer/incidents/reconfiguration.h"

#include <algorithm>

namespace fabricscope::analyzer {

void allow_for_reconfiguration(const Topology& topology, Finding& finding) {
  const api::Incident& found = finding.description;
  const std::string& kind = found.kind();
  if (!topology.has_circuits() || found.suspects().empty() ||
      (kind != "link_down" && kind != "black_hole" && kind != "packet_loss" && kind != "link_flap"))
    return;
  // Many circuits that go dark together look like their spine.
  const auto may_be_a_circuit = [&](const api::Suspect& suspect) {
    const auto place = place_of(topology, suspect);
    return place && std::ranges::any_of(place->ports(topology),
                                        [&](PortId port) { return topology.is_circuit(port); });
  };
  if (may_be_a_circuit(found.suspects(0)) && finding.confirm_for < Duration::max() / 2)
    finding.confirm_for += kReconfiguredWithin;
}

}  // namespace fabricscope::analyzer
