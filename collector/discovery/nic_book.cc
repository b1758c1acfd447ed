#include "collector/discovery/nic_book.h"

#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/format.h>

namespace fabricscope::collector {
namespace {

constexpr size_t kMostDistances = 24;
constexpr size_t kNearestKept = 8;
// Eight times the largest fabric.
constexpr size_t kMostKnownNics = 1 << 20;

// The oldest that is not among the nearest.
auto least_needed(const std::vector<NicBook::Distance>& distances) {
  const auto rank = [](const NicBook::Distance& it) {
    return std::pair(it.routers, it.round_trip_ns == 0 ? ~0U : it.round_trip_ns);
  };
  return std::find_if(distances.begin(), distances.end(), [&](const NicBook::Distance& it) {
    const auto as_near =
        std::count_if(distances.begin(), distances.end(),
                      [&](const NicBook::Distance& other) { return rank(other) <= rank(it); });
    return static_cast<size_t>(as_near) > kNearestKept;
  });
}

}  // namespace

NicBook::NicBook(const stored::Sightings& sightings) {
  boost::unordered_flat_map<uint32_t, Id> firsts;  // by island
  for (const stored::Sightings::Nic& kept : sightings.nics()) {
    const auto id = static_cast<Id>(nics_.size());
    Nic& nic = nics_.emplace_back(Nic{kept.name(),
                                      IpAddress::from_bytes(kept.address()),
                                      {kept.aliases().begin(), kept.aliases().end()},
                                      kept.labels(),
                                      kept.seen_s(),
                                      kept.placed(),
                                      kept.leaf()});
    islands_.push_back(firsts.try_emplace(kept.island(), id).first->second);
    by_name_.emplace(nic.name, id);
    const int peers = std::min(
        {kept.peers_size(), kept.round_trips_ns_size(), static_cast<int>(kept.routers().size())});
    for (int at = 0; at < peers; ++at) {
      if (kept.peers(at) >= static_cast<uint32_t>(sightings.nics_size())) continue;
      nic.distances.push_back(
          {kept.peers(at), kept.round_trips_ns(at), static_cast<uint8_t>(kept.routers()[at])});
    }
  }
}

void NicBook::save(Stamp oldest, stored::Sightings& sightings) const {
  std::vector<Id> positions(nics_.size());
  for (Id id = 0, next = 0; id < nics_.size(); ++id) {
    if (nics_[id].seen >= oldest) positions[id] = next++;
  }
  for (Id id = 0; id < nics_.size(); ++id) {
    const Nic& nic = nics_[id];
    if (nic.seen < oldest) continue;
    stored::Sightings::Nic& kept = *sightings.add_nics();
    kept.set_name(nic.name);
    if (nic.address) kept.set_address(nic.address->bytes());
    kept.mutable_aliases()->Assign(nic.aliases.begin(), nic.aliases.end());
    kept.set_labels(nic.labels);
    kept.set_seen_s(nic.seen);
    kept.set_placed(nic.placed);
    kept.set_leaf(nic.leaf);
    kept.set_island(island(id));
    for (const Distance& it : nic.distances) {
      if (nics_[it.peer].seen < oldest) continue;
      kept.add_peers(positions[it.peer]);
      kept.add_round_trips_ns(it.round_trip_ns);
      kept.mutable_routers()->push_back(static_cast<char>(it.routers));
    }
  }
}

bool NicBook::note(Stamp now, const std::string& host, const wire::Registration& registration) {
  const std::string labels = fmt::format("{}", fmt::join(registration.labels(), "/"));
  bool news = false;
  for (const wire::Nic& registered : registration.nics()) {
    const std::string name = nic_name(host, registered.port());
    if (nics_.size() >= kMostKnownNics && !by_name_.contains(name)) continue;
    const auto [entry, fresh] = by_name_.try_emplace(name, static_cast<Id>(nics_.size()));
    if (fresh) {
      nics_.push_back({.name = entry->first});
      islands_.push_back(entry->second);
    }
    Nic& nic = nics_[entry->second];
    // The agent goes on registering a NIC that it has lost for as long as its plan lists it.
    if (fresh || registered.problem().empty() ||
        registered.trouble() != wire::Nic::TROUBLE_UNSPECIFIED)
      nic.seen = now;
    const Nic before{.address = nic.address, .aliases = nic.aliases, .labels = nic.labels};
    nic.labels = labels;
    // A NIC that is in trouble stays what it was.
    if (!registered.aliases().empty())
      nic.aliases.assign(registered.aliases().begin(), registered.aliases().end());
    if (registered.problem().empty() && registered.transport() != wire::TRANSPORT_INFINIBAND)
      nic.address = IpAddress::from_bytes(registered.endpoint().address());
    news |= nic.aliases != before.aliases ||
            (nic.placed && (nic.address != before.address || nic.labels != before.labels));
  }
  return news;
}

bool NicBook::on_delivery(Id from, const Distance& distance) {
  std::vector<Distance>& distances = nics_[from].distances;
  auto known = std::find_if(distances.begin(), distances.end(),
                            [&](const Distance& it) { return it.peer == distance.peer; });
  if (known == distances.end()) {
    if (distances.size() >= kMostDistances) distances.erase(least_needed(distances));
    known = distances.insert(distances.end(), distance);
  }
  known->routers = std::min(known->routers, distance.routers);
  if (distance.round_trip_ns != 0 &&
      (known->round_trip_ns == 0 || distance.round_trip_ns < known->round_trip_ns))
    known->round_trip_ns = distance.round_trip_ns;
  return join(from, distance.peer);
}

void NicBook::set_leaves(const std::vector<std::string>& leaves) {
  const std::set<std::string_view> present(leaves.begin(), leaves.end());
  std::vector<bool> moved(nics_.size());
  for (Id id = 0; id < nics_.size(); ++id) {
    if (leaves[id].empty()) continue;
    const std::string was = std::exchange(nics_[id].leaf, leaves[id]);
    // A leaf that is gone has only been renamed.
    moved[id] = !was.empty() && was != leaves[id] && present.contains(was);
  }
  if (std::count(moved.begin(), moved.end(), true) == 0) return;
  std::iota(islands_.begin(), islands_.end(), 0);
  for (Id id = 0; id < nics_.size(); ++id) {
    std::erase_if(nics_[id].distances,
                  [&](const Distance& it) { return moved[id] || moved[it.peer]; });
    for (const Distance& it : nics_[id].distances) join(id, it.peer);
  }
}

bool NicBook::join(Id a, Id b) {
  const Id ours = island(a);
  const Id theirs = island(b);
  islands_[std::max(ours, theirs)] = std::min(ours, theirs);
  return ours != theirs;
}

std::optional<NicBook::Id> NicBook::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

NicBook::Id NicBook::island(Id nic) const {
  for (; islands_[nic] != nic; nic = islands_[nic]) islands_[nic] = islands_[islands_[nic]];
  return nic;
}

}  // namespace fabricscope::collector
