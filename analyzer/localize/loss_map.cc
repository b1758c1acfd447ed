#include "analyzer/localize/loss_map.h"

#include <algorithm>

namespace fabricscope::analyzer {
namespace {

// Marks a count that has become a position in the places.
constexpr uint32_t kPlaced = 1U << 31;
constexpr uint32_t kMostPerLeg = 1 << 12;

template <class Visit>
void each_place(const Topology& topology, const Path& path, Visit visit) {
  const uint32_t links = topology.link_count();
  if (!path.empty()) visit(links + number(path.from()));
  path.each_step(
      topology,
      [&](LinkId link) {
        visit(number(link));
        visit(links + number(topology.to_device(link)));
      },
      [&](DeviceId /*from*/, DeviceId to) { visit(links + number(to)); });
}

}  // namespace

std::vector<LossMap::Place> LossMap::places(const LegTable& legs, std::span<const LossyLeg> lossy,
                                            uint32_t fewest) {
  const Topology& topology = legs.topology();
  const uint32_t links = topology.link_count();
  counts_.resize(links + topology.devices().size());
  std::vector<std::pair<uint32_t, uint32_t>> visits;  // place, position
  for (uint32_t position = 0; position < lossy.size(); ++position) {
    each_place(topology, legs.path(lossy[position].leg), [&](uint32_t place) {
      counts_[place] =
          std::min(counts_[place] + std::min(lossy[position].lost, kMostPerLeg), fewest);
      visits.emplace_back(place, position);
    });
  }
  std::vector<Place> found;
  for (const auto& [place, position] : visits) {
    uint32_t& count = counts_[place];
    if (count < fewest) continue;
    if ((count & kPlaced) == 0) {
      count = kPlaced | static_cast<uint32_t>(found.size());
      found.push_back({place < links ? Component::link(LinkId{place})
                                     : Component::device(topology, DeviceId{place - links})});
    }
    found[count & ~kPlaced].lost += lossy[position].lost;
    found[count & ~kPlaced].lossy.push_back(position);
  }
  for (const auto& [place, position] : visits) counts_[place] = 0;
  std::sort(found.begin(), found.end(), [](const Place& a, const Place& b) {
    return std::tuple(a.component.is_device(), b.lost, a.component) <
           std::tuple(b.component.is_device(), a.lost, b.component);
  });
  return found;
}

}  // namespace fabricscope::analyzer
