#include "analyzer/api/coverage.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/fabric/link_cover.h"

namespace fabricscope::analyzer {
namespace {

struct Crossing {
  uint32_t flows = 0;
  uint32_t possible_flows = 0;
  Tally certain;
  bool planned = false;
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

std::string why_uncovered(const Evidence& evidence, LinkId link, const Crossing& crossing) {
  const Topology& topology = evidence.topology();
  bool of_host = false;
  for (const PortId end : {from_port(link), to_port(link)}) {
    if (!topology.is_nic(end)) continue;
    of_host = true;
    if (const auto reason = why_idle(evidence, end)) return *reason;
  }
  if (crossing.possible_flows > 0) {
    if (!topology.port(to_port(link)).address) {
      return fmt::format("the topology gives no address for {}, so no trace can name it",
                         topology.port_name(to_port(link)));
    }
    return "the flows that may cross it have no complete trace";
  }
  if (crossing.planned) return "its flows have had no probe with a known fate";
  if (of_host) return "no NIC of another host can be reached with the same transport";
  return "no flow has been routed over it: it is down, unused, or not between two running agents";
}

}  // namespace

api::Coverage describe_coverage(const Evidence& evidence) {
  const Topology& topology = evidence.topology();
  std::vector<Crossing> crossings(topology.link_count());
  LinkCover cover(topology.link_count());
  for (const auto& [id, flow] : evidence.flows()) {
    if (flow.retired_at) continue;
    cover.add(flow.flow());
    for (const Direction direction : kDirections) {
      const Tally tally = flow.tally(direction, evidence.window());
      for (const LinkShare& entry : flow.paths(direction, evidence.routes()).links) {
        Crossing& crossing = crossings[index(entry.link)];
        crossing.planned = true;
        if (tally.sent == 0) continue;
        ++(entry.certain() ? crossing.flows : crossing.possible_flows);
        if (entry.certain()) crossing.certain += tally;
      }
    }
  }

  api::Coverage coverage;
  coverage.set_links(topology.link_count());
  coverage.set_window_seconds(static_cast<uint32_t>(to_seconds(Evidence::kWindow)));
  std::map<uint64_t, api::LinkGroup*> twins;
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const LinkId link{id};
    const Crossing& crossing = crossings[id];
    api::LinkCoverage& entry = *coverage.add_details();
    entry.set_name(topology.link_name(link));
    entry.set_flows(crossing.flows);
    entry.set_probes(crossing.certain.whole_sent());
    entry.set_lost(crossing.certain.whole_lost());
    if (crossing.flows == 0) {
      entry.set_state(crossing.possible_flows > 0 ? "possible" : "uncovered");
      entry.set_reason(why_uncovered(evidence, link, crossing));
      continue;
    }
    entry.set_state("covered");
    coverage.set_links_covered(coverage.links_covered() + 1);
    if (!cover.has_twin(link)) continue;
    api::LinkGroup*& group = twins[cover.signature(link)];
    if (group == nullptr) group = coverage.add_indistinguishable();
    group->add_links(entry.name());
  }
  return coverage;
}

}  // namespace fabricscope::analyzer
