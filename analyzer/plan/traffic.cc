#include "analyzer/plan/traffic.h"

#include <algorithm>
#include <set>

#include "common/base/text.h"

namespace fabricscope {
namespace {

// By host, then by rail.
using RailNics = std::vector<std::vector<PortId>>;

Result<> add_connection(const Routes& routes, PortId from, PortId to, uint64_t bytes,
                        uint32_t queue_pairs, std::vector<JobFlow>& flows) {
  FABRICSCOPE_TRY(routes.check_nic_pair(from, to));
  if (queue_pairs == 0) return fail("a connection needs at least one queue pair");
  if (flows.size() + queue_pairs > kMostPlannedFlows) {
    return fail("a plan holds at most {} flows; give fewer hosts, NICs or queue pairs",
                format_count(kMostPlannedFlows));
  }
  for (uint32_t queue_pair = 0; queue_pair < queue_pairs; ++queue_pair) {
    flows.push_back({from, to, (bytes + queue_pairs - 1) / queue_pairs, queue_pair});
  }
  return {};
}

Result<> check_size(uint64_t bytes) {
  if (bytes > 0 && bytes <= kMostFlowBytes / 2) return {};
  return fail("a size must be from 1 to {} bytes, not {}", format_count(kMostFlowBytes / 2),
              format_count(bytes));
}

Result<std::vector<PortId>> nics_by_rail(const Topology& topology, DeviceId host,
                                         const std::vector<std::string>& names) {
  const Device& device = topology.device(host);
  std::vector<PortId> nics;
  for (const std::string& name : names) {
    const auto nic = topology.match_port(host, name);
    if (!nic) return fail("{} has no cabled NIC named '{}'", device.name, printable(name));
    if (std::ranges::count(nics, *nic) > 0) return fail("the NIC {} is listed twice", name);
    nics.push_back(*nic);
  }
  if (!names.empty()) return nics;
  if (device.ports.empty()) return fail("{} has no cabled NIC", device.name);
  nics = device.ports;
  // Shorter names first, so that eth10 follows eth9.
  std::ranges::sort(nics, {}, [&](PortId nic) {
    const std::string_view name = topology.port(nic).name;
    return std::pair(name.size(), name);
  });
  return nics;
}

Result<RailNics> rail_nics_of(const Topology& topology, const CollectiveTraffic& traffic) {
  RailNics all;
  std::set<DeviceId> seen;
  for (const std::string& name : traffic.hosts) {
    const auto host = topology.host_named(printable(name));
    if (!host) return fail(host.error());
    if (!seen.insert(*host).second) return fail("the host {} is listed twice", printable(name));
    auto nics = nics_by_rail(topology, *host, traffic.nics);
    if (!nics) return fail(nics.error());
    if (!all.empty() && nics->size() != all.front().size()) {
      return fail("{} has {} but {} has {}, so the rails are in doubt; name the NICs to use",
                  printable(traffic.hosts.front()), count_of(all.front().size(), "NIC"),
                  printable(name), nics->size());
    }
    all.push_back(std::move(*nics));
  }
  if (all.size() < 2) return fail("a collective needs at least two hosts to use the fabric");
  return all;
}

std::vector<PortId> receivers_of(TrafficPattern pattern, const RailNics& nics, size_t host,
                                 size_t rail) {
  if (pattern == TrafficPattern::kRing) return {nics[(host + 1) % nics.size()][rail]};
  std::vector<PortId> receivers;
  for (size_t step = 1; step < nics.size(); ++step) {
    const std::vector<PortId>& theirs = nics[(host + step) % nics.size()];
    if (pattern == TrafficPattern::kRailAllToAll) {
      receivers.push_back(theirs[rail]);
    } else {
      receivers.insert(receivers.end(), theirs.begin(), theirs.end());
    }
  }
  return receivers;
}

uint64_t connection_bytes(const CollectiveTraffic& traffic, uint64_t hosts, uint64_t rails) {
  const uint64_t ranks = traffic.pattern == TrafficPattern::kAllToAll ? hosts * rails : hosts;
  const uint64_t chunk = (traffic.bytes + ranks - 1) / ranks;
  // A ring passes on all chunks but one twice: to reduce them, and to gather them.
  return traffic.pattern == TrafficPattern::kRing ? 2 * (hosts - 1) * chunk : chunk;
}

}  // namespace

Result<std::vector<JobFlow>> flows_of(const Routes& routes, const CollectiveTraffic& traffic) {
  FABRICSCOPE_TRY(check_size(traffic.bytes));
  const auto nics = rail_nics_of(routes.topology(), traffic);
  if (!nics) return fail(nics.error());
  const size_t rails = nics->front().size();
  const uint64_t bytes = connection_bytes(traffic, nics->size(), rails);
  std::vector<JobFlow> flows;
  for (size_t host = 0; host < nics->size(); ++host) {
    for (size_t rail = 0; rail < rails; ++rail) {
      const PortId from = (*nics)[host][rail];
      for (const PortId to : receivers_of(traffic.pattern, *nics, host, rail)) {
        FABRICSCOPE_TRY(add_connection(routes, from, to, bytes, traffic.queue_pairs, flows));
      }
    }
  }
  return flows;
}

Result<std::vector<JobFlow>> flows_of(const Routes& routes,
                                      std::span<const NamedConnection> connections) {
  std::vector<JobFlow> flows;
  const auto add = [&](const NamedConnection& connection) -> Result<> {
    const auto from = routes.topology().port_named(printable(connection.from));
    if (!from) return fail(from.error());
    const auto to = routes.topology().port_named(printable(connection.to));
    if (!to) return fail(to.error());
    FABRICSCOPE_TRY(check_size(connection.bytes));
    FABRICSCOPE_TRY(
        add_connection(routes, *from, *to, connection.bytes, connection.queue_pairs, flows));
    for (JobFlow& it : std::span(flows).last(connection.queue_pairs)) it.port = connection.port;
    return {};
  };
  for (size_t at = 0; at < connections.size(); ++at) {
    if (const auto added = add(connections[at]); !added) {
      return fail("flow {}: {}", at + 1, added.error().message);
    }
  }
  return flows;
}

}  // namespace fabricscope
