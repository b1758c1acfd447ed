#include "tests/bench/rivals.h"

#include <algorithm>

namespace fabricscope::bench {
namespace {

Hits hits_of(const std::set<std::string>& claims, const std::vector<Truth>& truths) {
  Hits hits{static_cast<uint32_t>(truths.size()), static_cast<uint32_t>(claims.size())};
  for (const Truth& truth : truths) hits.right += claims.contains(truth.verdict.suspect) ? 1 : 0;
  return hits;
}

// Of settings that tie, the middle one is the least likely to sit at the edge of what works.
template <class Entry>
void keep_best_of(std::vector<Entry>& entries) {
  double best = 0;
  for (const Entry& it : entries) best = std::max(best, it.hits.f1());
  std::erase_if(entries, [&](const Entry& it) { return it.hits.f1() < best; });
  entries = {Entry{entries[entries.size() / 2].settings}};
}

}  // namespace

std::set<std::string> merge_claims(const Topology& topology, const std::vector<sim::Place>& named) {
  std::set<DeviceId> devices;
  std::set<LinkId> links;
  std::map<DeviceId, std::set<PortId>> ports;
  for (const sim::Place& place : named) {
    if (place.is_device()) {
      devices.insert(DeviceId{place.id});
      continue;
    }
    const LinkId link{place.id};
    links.insert(link);
    for (const PortId end : {from_port(link), to_port(link)})
      ports[topology.owner(end)].insert(end);
  }
  for (const auto& [device, own] : ports) {
    if (own.size() > 1 && 2 * own.size() > topology.device(device).ports.size()) {
      devices.insert(device);
    }
  }
  std::set<std::string> claims;
  for (const DeviceId device : devices) claims.insert(topology.device(device).name);
  for (const LinkId link : links) {
    if (devices.contains(topology.from_device(link)) ||
        devices.contains(topology.to_device(link))) {
      continue;
    }
    claims.insert(links.contains(opposite(link)) ? topology.cable_name(link)
                                                 : topology.link_name(link));
  }
  return claims;
}

Rivals::Rivals() {
  for (const VotingSettings& settings : voting_grid()) voting_.push_back({settings});
  for (const FlockSettings& settings : flock_grid()) flock_.push_back({settings});
}

void Rivals::judge(const Topology& topology, const std::vector<Observation>& observations,
                   const std::vector<Truth>& truths) {
  std::vector<Observation> lossy;
  std::copy_if(observations.begin(), observations.end(), std::back_inserter(lossy),
               [](const Observation& it) { return it.lost > 0; });
  for (auto& it : voting_) {
    it.hits += hits_of(merge_claims(topology, vote(lossy, it.settings)), truths);
  }
  const Flock flock(topology, observations);
  for (auto& it : flock_) {
    it.hits += hits_of(merge_claims(topology, flock.localize(it.settings)), truths);
  }
}

void Rivals::keep_best() {
  keep_best_of(voting_);
  keep_best_of(flock_);
}

}  // namespace fabricscope::bench
