#include "analyzer/localize/loss_map.h"

#include <algorithm>

#include <boost/unordered/unordered_flat_map.hpp>

namespace fabricscope::analyzer {

void sort_places(std::vector<LossPlace>& places) {
  std::sort(places.begin(), places.end(), [](const LossPlace& a, const LossPlace& b) {
    return std::tuple(a.component.is_device(), b.lost, a.component) <
           std::tuple(b.component.is_device(), a.lost, b.component);
  });
}

std::vector<LossPlace> map_losses(const LegTable& legs, std::span<const LossyLeg> lossy,
                                  uint32_t fewest) {
  const Topology& topology = legs.topology();
  boost::unordered_flat_map<uint64_t, LossPlace> all;
  for (const LossyLeg& it : lossy) {
    const auto meet = [&](Component component) {
      LossPlace& place = all[uint64_t{component.id} * 2 + (component.is_device() ? 1 : 0)];
      place.component = component;
      place.lost += it.lost;
      place.lossy.push_back(it);
    };
    const auto arrive = [&](DeviceId device) { meet(Component::device(topology, device)); };
    const Path& path = legs.path(it.leg);
    if (!path.empty()) arrive(path.from());
    path.each_step(
        topology,
        [&](LinkId link) {
          meet(Component::link(link));
          arrive(topology.to_device(link));
        },
        [&](DeviceId /*from*/, DeviceId to) { arrive(to); });
  }
  std::vector<LossPlace> places;
  for (auto& [key, place] : all) {
    if (place.lost >= fewest) places.push_back(std::move(place));
  }
  sort_places(places);
  return places;
}

}  // namespace fabricscope::analyzer
