#include "analyzer/counters/port_outages.h"

#include "analyzer/counters/link_counters.h"
#include "analyzer/localize/component.h"

namespace fabricscope::analyzer {
namespace {

LinkId cable_of(PortId port) { return LinkId{Component::cable(link_from(port)).id}; }

}  // namespace

std::map<LinkId, CountedOutages> count_outages(const Evidence& evidence) {
  std::map<LinkId, CountedOutages> outages;
  for (const auto& [port, seen_at] : evidence.ports().showing(PortTable::Sign::kLinkDowns)) {
    // A host that restarts takes its links down several times.
    const PortId host_end = evidence.topology().is_nic(port) ? port : far_end(port);
    Interval window{evidence.now() - LinkHistory::kMemory, evidence.now()};
    if (evidence.topology().is_nic(host_end)) {
      if (!evidence.is_attended(host_end)) continue;
      window.from = std::max(window.from, evidence.agent_of(host_end)->started_at + kOngoingWithin);
    }
    // So does the setting of a circuit.
    if (evidence.topology().is_circuit(port) && evidence.topology_has_changed())
      window.from = std::max(window.from, evidence.topology_since() + kOngoingWithin);
    const auto downs = evidence.ports().find(port)->count(Metric::LINK_DOWNS, window);
    if (!downs || downs->total == 0) continue;
    CountedOutages& most = outages[cable_of(port)];
    if (downs->total > most.downs.total) most = {port, *downs};
  }
  return outages;
}

std::map<LinkId, PortId> find_cables_down(const Evidence& evidence) {
  const PortTable& ports = evidence.ports();
  std::map<LinkId, PortId> cables;
  for (const PortId port : ports.down()) {
    const PortHistory* own = ports.current(port);
    const PortHistory* far = ports.current(far_end(port));
    if (own == nullptr || own->level(Metric::ENABLED) == 0 ||
        (far != nullptr && far->level(Metric::ENABLED) == 0))
      continue;
    if (!evidence.topology().is_nic(port) && !evidence.topology().is_nic(far_end(port)))
      cables.emplace(cable_of(port), port);
  }
  return cables;
}

std::optional<bool> has_stayed_up(const Evidence& evidence, LinkId link, Time since) {
  std::optional<bool> up;
  for (const PortId port : {from_port(link), to_port(link)}) {
    const PortHistory* end = evidence.ports().current(port);
    if (end == nullptr || !end->level(Metric::UP)) continue;
    if (end->level(Metric::UP) == 0 || end->total(Metric::LINK_DOWNS, {since, evidence.now()}) > 0)
      return false;
    up = true;
  }
  return up;
}

}  // namespace fabricscope::analyzer
