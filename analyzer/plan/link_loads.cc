#include "analyzer/plan/link_loads.h"

#include <algorithm>
#include <cmath>

namespace fabricscope {
namespace {

// Where no speed is known, all links are alike and the figure only scales the loads.
constexpr double kAssumedSpeedGbps = 400;

std::optional<double> known_speed_gbps(const Topology& topology, const FabricConditions& conditions,
                                       LinkId link) {
  const auto given = conditions.speeds_gbps.find(link);
  if (given != conditions.speeds_gbps.end()) return given->second;
  return topology.speed_gbps(from_port(link));
}

double median_speed_gbps(const Topology& topology, const FabricConditions& conditions) {
  std::vector<double> speeds;
  for (uint32_t port = 0; port < topology.link_count(); port += 2) {
    const double speed = known_speed_gbps(topology, conditions, LinkId{port}).value_or(0);
    if (speed > 0) speeds.push_back(speed);
  }
  if (speeds.empty()) return kAssumedSpeedGbps;
  const auto middle = speeds.begin() + std::ssize(speeds) / 2;
  std::ranges::nth_element(speeds, middle);
  return *middle;
}

}  // namespace

std::optional<Way> Way::of(const Topology& topology, const Path& path, PortId from, PortId to) {
  if (!path.exact()) return std::nullopt;
  Way way;
  size_t step = 0;
  DeviceId here = topology.owner(from);
  bool joined = true;
  path.each_link([&](LinkId link) {
    const bool first = step == 0;
    const bool last = ++step == path.steps();
    joined = joined && index(link) < topology.link_count() && topology.from_device(link) == here &&
             (!first || link == link_from(from)) && (!last || link == link_into(to));
    if (!joined) return;
    here = topology.to_device(link);
    if (!first && !last) way.add(link);
  });
  return joined ? std::optional(way) : std::nullopt;
}

Path Way::path(const Topology& topology, PortId from, PortId to) const {
  Path whole(topology.owner(from));
  whole.add_link(link_from(from));
  for (const LinkId link : *this) whole.add_link(link);
  if (far_end(from) != to) whole.add_link(link_into(to));
  return whole;
}

Result<LinkLoads> LinkLoads::make(const Topology& topology, const FabricConditions& conditions) {
  std::vector<LinkId> named = conditions.avoided;
  named.insert(named.end(), conditions.down.begin(), conditions.down.end());
  for (const auto& [link, bytes] : conditions.other_bytes) named.push_back(link);
  for (const auto& [link, speed] : conditions.speeds_gbps) named.push_back(link);
  for (const LinkId link : named) {
    if (index(link) >= topology.link_count()) {
      return fail("the topology has no link number {}", number(link));
    }
  }
  LinkLoads loads;
  loads.links_.reserve(topology.link_count());
  const double usual_gbps = median_speed_gbps(topology, conditions);
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const double gbps = known_speed_gbps(topology, conditions, LinkId{id}).value_or(usual_gbps);
    if (!std::isnormal(gbps) || gbps < 0) {
      return fail("the speed of {} must be above 0, not {}", topology.link_name(LinkId{id}), gbps);
    }
    loads.links_.push_back({.seconds_per_byte = 8e-9 / gbps});
  }
  for (const auto& [link, bytes] : conditions.other_bytes) loads.add(link, bytes);
  for (const LinkId link : conditions.avoided) loads.links_[index(link)].avoided = true;
  for (const LinkId link : conditions.down) loads.links_[index(link)].down = true;
  return loads;
}

}  // namespace fabricscope
