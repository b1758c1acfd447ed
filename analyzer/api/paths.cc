#include "analyzer/api/paths.h"

#include <algorithm>
#include <set>

#include "analyzer/api/coverage.h"
#include "analyzer/localize/component.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

Result<std::set<PortId>> find_nics(const Topology& topology, const std::string& name) {
  const size_t colon = name.find(':');
  const std::string host_name = name.substr(0, colon);
  const auto host = topology.host_named(host_name);
  FABRICSCOPE_TRY(host);
  const std::vector<PortId>& ports = topology.device(*host).ports;
  if (colon == std::string::npos) return std::set(ports.begin(), ports.end());
  if (const auto port = topology.find_port(*host, name.substr(colon + 1))) return std::set{*port};
  std::vector<std::string> known;
  known.reserve(ports.size());
  for (const PortId port : ports) known.push_back(topology.port(port).name);
  return fail("{} has no port '{}'; it has {}", host_name, name.substr(colon + 1),
              known.empty() ? "none" : list_of(known, known.size()));
}

api::Leg describe_leg(const Evidence& evidence, LegId id) {
  const ProbedFlow::Leg& leg = evidence.flows().state(id);
  const PathSet paths = evidence.routes().expand(evidence.legs().path(id));
  const Tally tally = evidence.flows().tally(id, evidence.view_window());
  api::Leg described;
  if (leg.source_port != 0) described.set_source_port(leg.source_port);
  if (leg.traced_at != Time()) *described.mutable_traced_at() = to_timestamp(leg.traced_at);
  described.set_exact(paths.exact());
  described.set_sent(tally.whole_sent());
  described.set_lost(tally.whole_lost());
  for (const LinkShare& entry : paths.links) {
    if (static_cast<int>(entry.hop) == described.hops_size()) described.add_hops();
    described.mutable_hops()->rbegin()->add_links(evidence.topology().link_name(entry.link));
  }
  return described;
}

api::FlowPath describe_flow(const Evidence& evidence, FlowSlot slot, const RoundTrip& round_trip,
                            bool src_probes) {
  const Topology& topology = evidence.topology();
  const LegId outward = leg_of(slot, direction_of(!src_probes));
  api::FlowPath path;
  path.set_src(topology.port_name(evidence.flows().sender(outward)));
  path.set_dst(topology.port_name(evidence.flows().receiver(outward)));
  path.set_prober(topology.port_name(evidence.flows().flow(slot).src()));
  *path.mutable_forward() = describe_leg(evidence, outward);
  *path.mutable_reverse() = describe_leg(evidence, leg_of(slot, direction_of(src_probes)));
  if (round_trip.latest_ns() > 0) path.set_network_rtt_us(round_trip.latest_ns() / 1000.0);
  if (round_trip.host_ns() > 0) path.set_host_delay_us(round_trip.host_ns() / 1000.0);
  return path;
}

// The way out in hop order, then the way back.
PathSet links_between(const Evidence& evidence, const std::set<PortId>& from,
                      const std::set<PortId>& to) {
  PathSet all;
  std::set<LinkId> listed;
  for (const auto& [sources, destinations] : {std::pair(&from, &to), std::pair(&to, &from)}) {
    std::set<std::pair<uint32_t, LinkId>> by_hop;
    for (const PortId src : *sources) {
      for (const PortId dst : *destinations) {
        const PathSet paths = evidence.routes().paths(src, dst);
        // Paths differ in length, so the last link needs a place of its own.
        for (const LinkShare& it : paths.links) {
          by_hop.emplace(it.hop + 1 == paths.length() ? Routes::kUnreachable : it.hop, it.link);
        }
      }
    }
    for (const auto& [hop, link] : by_hop) {
      if (listed.insert(link).second) all.links.push_back({link, hop, 1});
    }
  }
  return all;
}

}  // namespace

Result<api::Paths> describe_paths(const Evidence& evidence, const std::vector<api::Incident>& open,
                                  const std::string& src, const std::string& dst) {
  const Topology& topology = evidence.topology();
  const auto from = find_nics(topology, src);
  const auto to = find_nics(topology, dst);
  FABRICSCOPE_TRY(from);
  FABRICSCOPE_TRY(to);
  const PathSet between = links_between(evidence, *from, *to);
  if (between.links.empty()) return fail("the topology has no path from {} to {}", src, dst);

  api::Paths paths;
  for (const DeviceId host :
       std::set{topology.owner(*from->begin()), topology.owner(*to->begin())}) {
    evidence.flows().each_flow_of(host, [&](FlowSlot slot, const HostProbes::Current& current) {
      const ProbedFlow& flow = evidence.flows().flow(slot);
      const bool src_probes = from->contains(flow.src()) && to->contains(flow.dst());
      if (src_probes || (to->contains(flow.src()) && from->contains(flow.dst()))) {
        *paths.add_flows() = describe_flow(evidence, slot, current.round_trip, src_probes);
      }
    });
  }
  std::stable_sort(paths.mutable_flows()->pointer_begin(), paths.mutable_flows()->pointer_end(),
                   [](const api::FlowPath* a, const api::FlowPath* b) {
                     return std::tie(a->src(), a->dst()) < std::tie(b->src(), b->dst());
                   });
  paths.set_window_seconds(static_cast<uint32_t>(Evidence::kViewWindow / 1s));
  for (const LinkShare& entry : between.links)
    *paths.add_links() = describe_link(evidence, entry.link);
  const auto is_on_the_way = [&](const api::Suspect& suspect) {
    const auto component = Component::find(topology, suspect.type(), suspect.name());
    return component &&
           std::any_of(between.links.begin(), between.links.end(),
                       [&](const LinkShare& it) { return component->has_link(topology, it.link); });
  };
  for (const api::Incident& incident : open) {
    if (std::any_of(incident.suspects().begin(), incident.suspects().end(), is_on_the_way)) {
      *paths.add_incidents() = incident;
    }
  }
  return paths;
}

}  // namespace fabricscope::analyzer
