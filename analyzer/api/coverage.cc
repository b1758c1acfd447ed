#include "analyzer/api/coverage.h"

#include <algorithm>

#include "analyzer/api/discovery.h"
#include "analyzer/localize/component.h"
#include "common/base/text.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

struct Crossed {
  uint32_t flows = 0;
  uint32_t possible_flows = 0;
  Tally certain;
  bool planned = false;
  uint64_t signature = 0;  // equal for links that the same legs are certain to cross
};

std::optional<std::string> why_idle(const Evidence& evidence, PortId nic) {
  const Topology& topology = evidence.topology();
  const std::string& host = topology.device(topology.owner(nic)).name;
  const AgentHistory* agent = evidence.agent_of(nic);
  if (agent == nullptr) return fmt::format("no agent has registered for {}", host);
  if (agent->stopped) return fmt::format("the agent on {} is stopped", host);
  if (!evidence.is_heard(*agent)) return fmt::format("the agent on {} is silent", host);
  const wire::Nic* registered = evidence.registered(nic);
  if (registered == nullptr) return fmt::format("the agent on {} has not opened it yet", host);
  if (!registered->problem().empty()) return printable(registered->problem());
  return std::nullopt;
}

std::string why_uncovered(const Evidence& evidence, LinkId link, const Crossed& crossing) {
  const Topology& topology = evidence.topology();
  bool of_host = false;
  for (const PortId end : {from_port(link), to_port(link)}) {
    if (!topology.is_nic(end)) continue;
    of_host = true;
    if (const auto reason = why_idle(evidence, end)) return *reason;
  }
  if (crossing.possible_flows > 0) {
    if (is_on_stand_in(topology, to_port(link)))
      return "it leads to switches that answer no trace, and is not the only way there";
    if (!topology.port(to_port(link)).address && topology.discovered())
      return fmt::format("no trace has been answered from {}", topology.port_name(to_port(link)));
    if (!topology.port(to_port(link)).address) {
      return fmt::format("the topology gives no address for {}, so no trace can name it",
                         topology.port_name(to_port(link)));
    }
    if (evidence.last_tick().sprayed()) return "packets are sprayed, so no flow keeps to it";
    return "the flows that may cross it have no complete trace";
  }
  if (crossing.planned) return "its flows have had no probe with a known fate";
  if (of_host) return "no NIC of another host can be reached with the same transport";
  if (joins_stand_in(topology, from_port(link))) return "no flow joins NICs on its two sides";
  return "no flow has been routed over it: it is down, unused, or not between two running agents";
}

// `tally(leg)` gives its recent probes.
template <class TallyOf>
Crossed look_at(const Evidence& evidence, LinkId link, TallyOf tally_of) {
  Crossed crossed;
  const auto add = [&](LegId leg, bool certain) {
    if (evidence.flows().flow(leg).retired()) return;
    crossed.planned = true;
    const Tally tally = tally_of(leg);
    if (tally.sent == 0) return;
    ++(certain ? crossed.flows : crossed.possible_flows);
    if (!certain) return;
    crossed.certain += tally;
    const uint64_t mark = (index(leg) + 1) * 0x9e3779b97f4a7c15;
    crossed.signature += (mark ^ mark >> 29) * 0xbf58476d1ce4e5b9;
  };
  for (const LegId leg : evidence.legs().on(link)) add(leg, true);
  if (crossed.flows > 0) return crossed;
  for (const Crossing& it : Component::link(link).crossings(evidence.legs())) {
    add(it.leg, false);
    if (crossed.possible_flows > 0) break;
  }
  return crossed;
}

api::LinkCoverage describe_crossed(const Evidence& evidence, LinkId link, const Crossed& crossed) {
  api::LinkCoverage entry;
  entry.set_name(evidence.topology().link_name(link));
  entry.set_flows(crossed.flows);
  entry.set_probes(crossed.certain.whole_sent());
  entry.set_lost(crossed.certain.whole_lost());
  entry.set_state("covered");
  if (crossed.flows == 0) {
    entry.set_state(crossed.possible_flows > 0 ? "possible" : "uncovered");
    entry.set_reason(why_uncovered(evidence, link, crossed));
  }
  return entry;
}

}  // namespace

api::LinkCoverage describe_link(const Evidence& evidence, LinkId link) {
  const auto tally_of = [&](LegId leg) {
    return evidence.flows().tally(leg, evidence.view_window());
  };
  return describe_crossed(evidence, link, look_at(evidence, link, tally_of));
}

api::Coverage describe_coverage(const Evidence& evidence) {
  const Topology& topology = evidence.topology();
  std::vector<Tally> tallies(evidence.legs().size());
  evidence.flows().each_flow([&](FlowSlot slot, const HostProbes::Current& /*current*/) {
    for (const Direction direction : kDirections) {
      const LegId leg = leg_of(slot, direction);
      tallies[index(leg)] = evidence.flows().tally(leg, evidence.view_window());
    }
  });

  api::Coverage coverage;
  coverage.set_links(topology.link_count());
  coverage.set_window_seconds(static_cast<uint32_t>(Evidence::kViewWindow / 1s));
  std::vector<std::pair<uint64_t, uint32_t>> signatures;
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const Crossed crossed =
        look_at(evidence, LinkId{id}, [&](LegId leg) { return tallies[index(leg)]; });
    *coverage.add_details() = describe_crossed(evidence, LinkId{id}, crossed);
    if (crossed.flows > 0) signatures.emplace_back(crossed.signature, id);
  }
  coverage.set_links_covered(static_cast<uint32_t>(signatures.size()));
  std::sort(signatures.begin(), signatures.end());
  std::map<uint32_t, api::LinkGroup> twins;  // by their first link
  for (size_t first = 0, at = 1; at < signatures.size(); ++at) {
    if (signatures[at].first != signatures[first].first) {
      first = at;
      continue;
    }
    api::LinkGroup& group = twins[signatures[first].second];
    if (group.links().empty())
      group.add_links(topology.link_name(LinkId{signatures[first].second}));
    group.add_links(topology.link_name(LinkId{signatures[at].second}));
  }
  for (auto& [first, group] : twins) *coverage.add_indistinguishable() = std::move(group);
  for (std::string& note : notes_on_topology(evidence)) coverage.add_notes(std::move(note));
  return coverage;
}

uint32_t count_covered_links(const Evidence& evidence) {
  const FlowTable& flows = evidence.flows();
  const Interval window = evidence.view_window();
  std::vector<bool> covered(evidence.topology().link_count());
  flows.each_flow([&](FlowSlot slot, const HostProbes::Current& current) {
    for (const Direction direction : kDirections) {
      const LegId leg = leg_of(slot, direction);
      if (current.delivered_at < window.from && flows.tally(leg, window).sent == 0) continue;
      flows.legs().path(leg).each_link([&](LinkId link) { covered[index(link)] = true; });
    }
  });
  return static_cast<uint32_t>(std::count(covered.begin(), covered.end(), true));
}

}  // namespace fabricscope::analyzer
