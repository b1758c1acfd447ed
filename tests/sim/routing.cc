#include "tests/sim/routing.h"

#include "tests/sim/dice.h"

namespace fabricscope::sim {
namespace {

uint64_t hash_header(const HashFunction& function, uint64_t header) {
  if (!function.is_crc) return mix(header ^ function.seed);
  constexpr uint32_t kPolynomial = 0xedb88320;
  auto crc = static_cast<uint32_t>(function.seed);
  for (int bit = 0; bit < 64; ++bit)
    crc = (crc >> 1) ^ (((crc ^ (header >> bit)) & 1) != 0 ? kPolynomial : 0);
  return crc;
}

size_t way_for(const HashFunction& function, uint64_t hash, size_t ways) {
  return function.by_ranges ? (hash & 0xffffffff) * ways >> 32 : hash % ways;
}

}  // namespace

Routing::Routing(const Topology& topology, Hashing hashing, uint64_t seed)
    : topology_(topology),
      hashing_(hashing),
      weights_(topology.link_count(), 1),
      withdrawals_(topology.link_count() / 2) {
  for (const Device& device : topology.devices()) {
    numbers_.push_back(device.is_host ? kNone : static_cast<uint32_t>(hashes_.size()));
    if (!device.is_host) hashes_.push_back({.seed = mix(seed, hashes_.size())});
  }
  exits_.resize(hashes_.size());
  as_built_.resize(hashes_.size());
  in_use_.resize(hashes_.size());
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const uint32_t from = numbers_[index(topology.from_device(LinkId{id}))];
    const uint32_t to = numbers_[index(topology.to_device(LinkId{id}))];
    if (from != kNone && to != kNone) exits_[from].push_back({LinkId{id}, to});
  }
}

Routing::Table& Routing::table_to(uint32_t leaf, bool as_built) {
  Table& table = (as_built || withdrawn_ == 0 ? as_built_ : in_use_)[leaf];
  if (!table.distances.empty()) return table;
  table.distances.assign(exits_.size(), kNoWay);
  table.groups.assign(exits_.size(), kNone);
  table.distances[leaf] = 0;
  std::vector<uint32_t> reached{leaf};
  for (size_t next = 0; next < reached.size() && reached.size() < exits_.size(); ++next) {
    const uint32_t here = reached[next];
    for (const Exit& exit : exits_[here]) {
      if (table.distances[exit.to] != kNoWay || !is_usable(exit.link, as_built)) continue;
      table.distances[exit.to] = static_cast<uint8_t>(table.distances[here] + 1);
      reached.push_back(exit.to);
    }
  }
  return table;
}

const std::vector<Routing::Exit>& Routing::ways(uint32_t here, uint32_t leaf, bool as_built) {
  Table& table = table_to(leaf, as_built);
  uint32_t& group = table.groups[here];
  if (group != kNone) return groups_[group];
  const auto leads_on = [&](const Exit& exit) {
    return table.distances[exit.to] + 1 == table.distances[here] && is_usable(exit.link, as_built);
  };
  uint64_t digest = 0;
  for (const Exit& exit : exits_[here]) {
    if (leads_on(exit)) digest += mix(number(exit.link) + 1);
  }
  const auto [entry, fresh] = groups_by_digest_.try_emplace(digest, groups_.size());
  if (fresh) {
    std::vector<Exit>& shares = groups_.emplace_back();
    for (const Exit& exit : exits_[here]) {
      if (leads_on(exit)) shares.insert(shares.end(), weights_[index(exit.link)], exit);
    }
  }
  group = entry->second;
  return groups_[group];
}

Routing::Exit Routing::choose(uint32_t here, uint32_t leaf, uint64_t header) {
  const HashFunction& function = hashes_[here];
  uint64_t hash = hash_header(function, header);
  if (hashing_ == Hashing::kResilient && withdrawn_ > 0) {
    const std::vector<Exit>& built = ways(here, leaf, true);
    const Exit usual = built[way_for(function, hash, built.size())];
    const std::vector<uint8_t>& distances = table_to(leaf, false).distances;
    if (is_usable(usual.link, false) && distances[usual.to] + 1 == distances[here]) return usual;
    hash = mix(hash);
  }
  const std::vector<Exit>& open = ways(here, leaf, false);
  return open[way_for(function, hash, open.size())];
}

void Routing::finish(Route& route, uint32_t here, PortId to, uint64_t header) {
  const uint32_t leaf = leaf_of(to);
  if (size_t{table_to(leaf, false).distances[here]} + route.length >= route.links.size()) return;
  while (here != leaf) {
    const Exit exit = choose(here, leaf, header);
    route.links[route.length++] = exit.link;
    here = exit.to;
  }
  route.links[route.length++] = link_into(to);
  route.arrives = true;
}

Route Routing::route(PortId from, PortId to, uint64_t header) {
  Route route{.links = {link_from(from)}, .length = 1};
  finish(route, leaf_of(from), to, header);
  return route;
}

Route Routing::route_from_switch(DeviceId from, PortId to, uint64_t header) {
  Route route;
  finish(route, numbers_[index(from)], to, header);
  return route;
}

bool Routing::may_cross(PortId from, PortId to, LinkId link) {
  const uint32_t near = numbers_[index(topology_.from_device(link))];
  const uint32_t far = numbers_[index(topology_.to_device(link))];
  if (near == kNone || far == kNone) return link == link_from(from) || link == link_into(to);
  const std::vector<uint8_t>& behind = table_to(leaf_of(from), false).distances;
  const std::vector<uint8_t>& ahead = table_to(leaf_of(to), false).distances;
  return behind[near] + 1 + ahead[far] == ahead[leaf_of(from)] && is_usable(link, false);
}

void Routing::withdraw(LinkId link) {
  ++withdrawals_[index(link) / 2];
  ++withdrawn_;
  for (Table& table : in_use_) table.distances.clear();
}

void Routing::restore(LinkId link) {
  --withdrawals_[index(link) / 2];
  --withdrawn_;
  for (Table& table : in_use_) table.distances.clear();
}

void Routing::rehash(DeviceId device) {
  uint64_t& seed = hashes_.at(numbers_[index(device)]).seed;
  seed = mix(seed, 1);
}

void Routing::set_hash(DeviceId device, HashFunction function) {
  hashes_.at(numbers_[index(device)]) = function;
}

void Routing::set_weight(LinkId link, uint8_t weight) {
  weights_[index(link)] = weight;
  groups_.clear();
  groups_by_digest_.clear();
  for (Table& table : as_built_) table.distances.clear();
  for (Table& table : in_use_) table.distances.clear();
}

}  // namespace fabricscope::sim
