#include "analyzer/hashing/rivalry.h"

#include <algorithm>
#include <set>

#include "analyzer/counters/link_counters.h"
#include "common/fabric/tiers.h"

namespace fabricscope::analyzer {
namespace {

constexpr double kUnknownGbps = 400;

// The leaves that are nearer to one end of a cable than to the other.
std::vector<DeviceId> leaves_behind(const Routes& routes, DeviceId near, DeviceId far) {
  const Topology& topology = routes.topology();
  std::vector<DeviceId> leaves;
  for (uint32_t id = 0; id < topology.devices().size(); ++id) {
    const DeviceId device{id};
    if (routes.distance(device, near) < routes.distance(device, far) &&
        serves_nics(topology, device))
      leaves.push_back(device);
  }
  return leaves;
}

// The leaves at the end of a link that has fewer behind it, and whether that is where it starts.
std::pair<std::vector<DeviceId>, bool> narrower_side(const Routes& routes, LinkId link) {
  const DeviceId from = routes.topology().from_device(link);
  const DeviceId to = routes.topology().to_device(link);
  if (serves_nics(routes.topology(), from)) return {{from}, true};
  if (serves_nics(routes.topology(), to)) return {{to}, false};
  std::vector<DeviceId> senders = leaves_behind(routes, from, to);
  std::vector<DeviceId> receivers = leaves_behind(routes, to, from);
  if (senders.size() <= receivers.size()) return {std::move(senders), true};
  return {std::move(receivers), false};
}

bool may_take(const Routes& routes, const Header& header, LinkId link) {
  const Topology& topology = routes.topology();
  return routes.is_on_the_way(link, topology.owner(far_end(header.src)),
                              topology.owner(far_end(header.dst)));
}

std::vector<RunningFlow> flows_that_may_take(const Routes& routes, const RunningFlows& running,
                                             LinkId link) {
  const auto [leaves, are_senders] = narrower_side(routes, link);
  std::vector<RunningFlow> flows;
  for (const DeviceId leaf : leaves) {
    for (const PortId port : routes.topology().device(leaf).ports) {
      const PortId nic = far_end(port);
      for (const RunningFlow& it : are_senders ? running.from(nic) : running.to(nic)) {
        if (may_take(routes, it.header, link)) flows.push_back(it);
      }
    }
  }
  std::sort(flows.begin(), flows.end(), [](const RunningFlow& a, const RunningFlow& b) {
    return std::tie(a.header, *a.job) < std::tie(b.header, *b.job);
  });
  return flows;
}

std::vector<LinkId> ways_at(const Routes& routes, const LinksOutOfUse& out, const Header& header,
                            DeviceId device, bool leaving) {
  const Topology& topology = routes.topology();
  std::vector<LinkId> links;
  for (const PortId port : topology.device(device).ports) {
    const LinkId link = leaving ? link_from(port) : link_into(port);
    if (!topology.is_nic(far_end(port)) && !out.contains(link) && may_take(routes, header, link))
      links.push_back(link);
  }
  return links;
}

}  // namespace

std::optional<Rivalry> Rivalry::at(const Evidence& evidence, const RunningFlows& running,
                                   const LinksOutOfUse& out, LinkId link) {
  const Routes& routes = evidence.routes();
  const Topology& topology = routes.topology();
  Rivalry rivalry{.link = link, .candidates = flows_that_may_take(routes, running, link)};
  if (rivalry.candidates.empty()) return std::nullopt;
  const Header& any = rivalry.candidates.front().header;
  rivalry.usual_gbps =
      LinkCounters(evidence, link_from(any.src)).speed_gbps().value_or(kUnknownGbps);
  auto leaving = ways_at(routes, out, any, topology.from_device(link), true);
  auto arriving = ways_at(routes, out, any, topology.to_device(link), false);
  const bool leaves = leaving.size() >= arriving.size();
  rivalry.hub = leaves ? topology.from_device(link) : topology.to_device(link);
  rivalry.rivals = std::move(leaves ? leaving : arriving);

  std::set<LinkId> unused(rivalry.rivals.begin(), rivalry.rivals.end());
  for (const RunningFlow& flow : rivalry.candidates) {
    const LookedUp* traced = evidence.lookups().of_a_job(flow.header);
    if (traced == nullptr || traced->path.empty()) {
      rivalry.flows.push_back(flow);
      ++rivalry.untraced;
    } else if (routes.share(traced->path, rivalry.hub) > 0) {
      rivalry.flows.push_back(flow);
      const double share = routes.share(traced->path, link);
      if (share == 1) rivalry.on_link.push_back(flow);
      rivalry.untraced += share > 0 && share < 1 ? 1 : 0;
      traced->path.each_link([&](LinkId it) { unused.erase(it); });
    }
  }
  rivalry.unused = unused.size();
  return rivalry;
}

double Rivalry::demand_gbps(const Evidence& evidence, const RunningFlows& running,
                            std::span<const RunningFlow> some) const {
  double sent = 0;
  std::set<PortId> receivers;
  for (const RunningFlow& it : some) {
    sent += speed_gbps(evidence, link_from(it.header.src)) /
            static_cast<double>(running.from(it.header.src).size());
    receivers.insert(it.header.dst);
  }
  double received = 0;
  for (const PortId nic : receivers) received += speed_gbps(evidence, link_into(nic));
  return std::min(sent, received);
}

double Rivalry::speed_gbps(const Evidence& evidence, LinkId any) const {
  return LinkCounters(evidence, any).speed_gbps().value_or(usual_gbps);
}

}  // namespace fabricscope::analyzer
