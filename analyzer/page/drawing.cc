#include "analyzer/page/drawing.h"

#include <algorithm>
#include <map>

namespace fabricscope::page {
namespace {

constexpr size_t kMostNamed = 48;
constexpr size_t kMostOpened = 2;
// With nothing opened, a tier's pods or planes are shared among this many groups.
constexpr size_t kMostGroups = 8;

}  // namespace

Drawing::Drawing(const Topology& topology, const Atlas& atlas, size_t most_single)
    : topology_(topology),
      atlas_(atlas),
      most_single_(std::min(most_single, kWidest - kMostOpened - 1)),
      singles_(atlas.tiers().size()) {}

bool Drawing::is_single(DeviceId device) const {
  const uint32_t tier = atlas_.spot(device).tier;
  return atlas_.tiers()[tier].size() <= kWidest || singles_[tier].contains(device);
}

bool Drawing::single_out(std::span<const DeviceId> devices) {
  std::vector<std::set<DeviceId>> with = singles_;
  for (const DeviceId device : devices) {
    if (is_single(device)) continue;
    std::set<DeviceId>& tier = with[atlas_.spot(device).tier];
    tier.insert(device);
    if (tier.size() > most_single_) return false;
  }
  singles_ = std::move(with);
  return true;
}

void Drawing::open_around(DeviceId device) {
  std::set<Block> with = opened_;
  const auto add = [&](DeviceId it) {
    if (atlas_.spot(it).tier > 0) with.insert(atlas_.spot(it).block());
  };
  add(device);
  if (topology_.device(device).is_host) {
    for (const PortId nic : topology_.device(device).ports) add(topology_.owner(far_end(nic)));
  }
  if (with.size() <= kMostOpened) opened_ = std::move(with);
}

std::vector<std::vector<DeviceId>> Drawing::gather(uint32_t tier) const {
  const std::vector<DeviceId>& devices = atlas_.tiers()[tier];
  std::map<Block, size_t> blocks;
  for (const DeviceId it : devices) blocks.try_emplace(atlas_.spot(it).block(), blocks.size());
  const size_t groups = std::min(kMostGroups, kWidest - singles_[tier].size());
  const auto is_opened = [&](const Block& block) {
    // The top tier is in no pod, and opens with its plane.
    return std::ranges::any_of(opened_, [&](const Block& it) {
      return it == block || (block.second == Atlas::kNone && it.first == block.first);
    });
  };

  // What is opened comes first, and a group after the singles that were taken out of it.
  std::map<std::pair<size_t, size_t>, std::vector<DeviceId>> nodes;
  for (size_t at = 0; at < devices.size(); ++at) {
    const Block block = atlas_.spot(devices[at]).block();
    size_t group = blocks[block];
    if (opened_.empty() || devices.size() <= kWidest) {
      group = group * groups / std::max(blocks.size(), groups);
    } else if (!is_opened(block)) {
      group = blocks.size();
    }
    nodes[{group, is_single(devices[at]) ? at : devices.size()}].push_back(devices[at]);
  }
  std::vector<std::vector<DeviceId>> gathered;
  gathered.reserve(nodes.size());
  for (auto& [place, members] : nodes) gathered.push_back(std::move(members));
  return gathered;
}

api::MapNode Drawing::describe(const std::vector<DeviceId>& members) const {
  api::MapNode node;
  std::set<uint32_t> planes;
  std::set<uint32_t> pods;
  std::set<std::string_view> standings;
  for (const DeviceId it : members) {
    const Atlas::Spot& spot = atlas_.spot(it);
    if (spot.plane != Atlas::kNone) planes.insert(spot.plane);
    if (spot.pod != Atlas::kNone) pods.insert(spot.pod);
    standings.insert(standing_of(topology_.device(it)));
    if (node.names().size() < static_cast<int>(kMostNamed))
      node.add_names(topology_.device(it).name);
  }
  node.set_tier(atlas_.spot(members.front()).tier);
  node.set_devices(static_cast<uint32_t>(members.size()));
  node.set_last_name(topology_.device(members.back()).name);
  node.set_planes(static_cast<uint32_t>(planes.size()));
  node.set_pods(static_cast<uint32_t>(pods.size()));
  if (standings.size() == 1) node.set_standing(std::string(*standings.begin()));
  return node;
}

void Drawing::add_edges(const std::vector<uint32_t>& nodes, api::FabricMap& map) const {
  const auto count = static_cast<uint32_t>(map.nodes_size());
  std::vector<uint32_t> cables(count * count);
  for (uint32_t port = 0; port < topology_.link_count(); port += 2) {
    const uint32_t a = nodes[index(topology_.owner(PortId{port}))];
    const uint32_t b = nodes[index(topology_.owner(PortId{port + 1}))];
    ++cables[std::min(a, b) * count + std::max(a, b)];
  }
  for (uint32_t pair = 0; pair < cables.size(); ++pair) {
    if (cables[pair] == 0 || pair / count == pair % count) continue;
    api::MapEdge& edge = *map.add_edges();
    edge.set_a(pair / count);
    edge.set_b(pair % count);
    edge.set_cables(cables[pair]);
  }
}

std::vector<uint32_t> Drawing::draw(api::FabricMap& map) const {
  std::vector<uint32_t> nodes(topology_.devices().size());
  for (uint32_t tier = 0; tier < atlas_.tiers().size(); ++tier) {
    for (const std::vector<DeviceId>& members : gather(tier)) {
      for (const DeviceId it : members) nodes[index(it)] = map.nodes_size();
      *map.add_nodes() = describe(members);
    }
  }
  add_edges(nodes, map);
  return nodes;
}

}  // namespace fabricscope::page
