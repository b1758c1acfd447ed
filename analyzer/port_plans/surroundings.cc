#include "analyzer/port_plans/surroundings.h"

#include <set>

#include "analyzer/counters/link_counters.h"
#include "analyzer/detect/avoided_links.h"
#include "analyzer/detect/flow_collision.h"
#include "analyzer/detect/hash_polarization.h"
#include "analyzer/job_paths/obstacles.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kMostNearbyFlows = 16'384;
constexpr double kLeastConfidenceAvoided = 0.1;
// A path through more switches leaves its pod.
constexpr uint32_t kSwitchesWithinAPod = 3;

// The switches at which flows enter the fabric, or leave it.
class FlowEnds {
 public:
  explicit FlowEnds(const Topology& topology) : topology_(topology) {}

  void add(PortId nic, bool leaves_its_pod) {
    const DeviceId leaf = topology_.owner(far_end(nic));
    leaves_.insert(leaf);
    if (!leaves_its_pod || !far_reaching_.insert(leaf).second) return;
    for (const PortId port : topology_.device(leaf).ports)
      spines_.insert(topology_.owner(far_end(port)));
  }

  bool is_near(PortId nic, bool leaves_its_pod) const {
    const DeviceId leaf = topology_.owner(far_end(nic));
    const std::vector<PortId>& ports = topology_.device(leaf).ports;
    return leaves_.contains(leaf) ||
           (leaves_its_pod && std::any_of(ports.begin(), ports.end(), [&](PortId port) {
              return !topology_.is_nic(far_end(port)) &&
                     spines_.contains(topology_.owner(far_end(port)));
            }));
  }

 private:
  const Topology& topology_;
  std::set<DeviceId> leaves_;
  std::set<DeviceId> far_reaching_;
  std::set<DeviceId> spines_;
};

std::vector<LinkId> trunks_of(const Topology& topology, const Component& place) {
  std::vector<LinkId> links;
  if (place.is_device()) {
    for (const PortId port : place.ports(topology)) links.push_back(link_into(port));
  } else {
    links = place.directions();
  }
  std::erase_if(links, [&](LinkId it) {
    return topology.is_nic(from_port(it)) || topology.is_nic(to_port(it));
  });
  return links;
}

}  // namespace

std::map<Header, uint64_t> flows_nearby(const Routes& routes, const RunningFlows& running,
                                        std::span<const JobFlow> planned) {
  FlowEnds starts(routes.topology());
  FlowEnds ends(routes.topology());
  std::set<PortId> senders;
  uint64_t bytes = 0;
  for (const JobFlow& it : planned) {
    senders.insert(it.from);
    bytes += it.bytes;
    const uint32_t switches = routes.switches_between(it.from, it.to).value_or(0);
    if (switches < 2) continue;
    starts.add(it.from, switches > kSwitchesWithinAPod);
    ends.add(it.to, switches > kSwitchesWithinAPod);
  }
  std::map<Header, uint64_t> nearby;
  running.each([&](const RunningFlow& flow) {
    const auto& [src, dst, port] = flow.header;
    if (port == 0 || senders.contains(src) || nearby.size() == kMostNearbyFlows) return;
    const uint32_t switches = routes.switches_between(src, dst).value_or(0);
    const bool is_long = switches > kSwitchesWithinAPod;
    if (switches > 1 && (starts.is_near(src, is_long) || ends.is_near(dst, is_long)))
      nearby[flow.header] +=
          std::min(bytes / senders.size(), kMostFlowBytes) / running.from(src).size();
  });
  return nearby;
}

void add_link_states(const Evidence& evidence, std::span<const stored::Tracked> tracked,
                     FabricConditions& conditions) {
  const Topology& topology = evidence.topology();
  StarvingSwitches starving;
  for (const stored::Tracked& it : tracked)
    add_starving_switches(topology, it.incident(), starving);
  for (const auto& [link, state] : find_links_out_of_use(evidence, starving))
    conditions.down.push_back(link);
  for (const PortId port : evidence.ports().known()) {
    const auto speed = LinkCounters(evidence, link_from(port)).speed_gbps();
    if (!speed || speed == topology.speed_gbps(port)) continue;
    conditions.speeds_gbps[link_from(port)] = conditions.speeds_gbps[link_into(port)] = *speed;
  }
}

std::vector<std::string> avoid_incidents(const Topology& topology,
                                         std::span<const stored::Tracked> tracked,
                                         FabricConditions& conditions) {
  std::vector<std::string> ids;
  for (const stored::Tracked& it : tracked) {
    const api::Incident& incident = it.incident();
    if (incident.state() != "open" || incident.base_severity() == "info") continue;
    // Those two are what a plan works on, and a cable in the wrong port carries traffic as well.
    if (incident.kind() == FlowCollisions::kKind ||
        incident.kind() == HashPolarizationDetector::kName || incident.kind() == "miscabling")
      continue;
    const size_t before = conditions.avoided.size();
    for (const auto& [place, confidence] : Obstacle(topology, incident).suspects) {
      if (confidence < kLeastConfidenceAvoided) continue;
      for (const LinkId link : trunks_of(topology, place)) conditions.avoided.push_back(link);
    }
    if (conditions.avoided.size() > before) ids.push_back(incident.id());
  }
  return ids;
}

}  // namespace fabricscope::analyzer
