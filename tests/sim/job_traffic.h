#pragma once

#include <map>
#include <string>

#include "proto/jobs.pb.h"
#include "tests/sim/simulation.h"

namespace fabricscope::sim {

// How many of the flows truly cross each link between switches. Those with no port are left out.
template <class Flows>
std::map<LinkId, int> flows_by_trunk(Simulation& sim, const Flows& flows) {
  std::map<LinkId, int> counts;
  for (const auto& it : flows) {
    if (it.source_port() == 0) continue;
    const Route route =
        sim.route(sim.port_named(it.src()), sim.port_named(it.dst()), it.source_port());
    for (size_t step = 1; step + 1 < route.length; ++step) ++counts[route.links[step]];
  }
  return counts;
}

inline int most_on_a_trunk(const std::map<LinkId, int>& counts) {
  int most = 0;
  for (const auto& [link, count] : counts) most = std::max(most, count);
  return most;
}

// Whether its port truly takes the links that it lists.
inline bool is_as_planned(Simulation& sim, const api::PlannedFlow& flow) {
  const Route route =
      sim.route(sim.port_named(flow.src()), sim.port_named(flow.dst()), flow.source_port());
  std::vector<std::string> links;
  for (size_t step = 1; step + 1 < route.length; ++step)
    links.push_back(sim.topology().link_name(route.links[step]));
  return std::ranges::equal(links, flow.links());
}

// Each NIC sends to the one that is half of the fabric away.
inline api::PortPlanRequest across_the_fabric(const Topology& topology) {
  api::PortPlanRequest request;
  const std::vector<PortId>& nics = topology.nics();
  for (size_t at = 0; at < nics.size(); ++at) {
    api::PortPlanRequest::Flow& flow = *request.add_flows();
    flow.set_src(topology.port_name(nics[at]));
    flow.set_dst(topology.port_name(nics[(at + nics.size() / 2) % nics.size()]));
  }
  return request;
}

}  // namespace fabricscope::sim
