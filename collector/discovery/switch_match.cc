#include "collector/discovery/switch_match.h"

#include <algorithm>
#include <map>

namespace fabricscope::collector {
namespace {

// Less, and the traces have run several switches together.
constexpr double kAgreement = 2.0 / 3;

using Votes = std::vector<std::map<DeviceId, uint32_t>>;  // by traced switch

bool take_votes(const Votes& votes, SwitchMatch& match) {
  bool found = false;
  for (size_t at = 0; at < votes.size(); ++at) {
    double all = 0;
    for (const auto& [device, count] : votes[at]) all += count;
    for (const auto& [device, count] : votes[at]) {
      if (match[at] || count < kAgreement * all) continue;
      match[at] = device;
      found = true;
    }
  }
  return found;
}

Votes votes_of_nics(const TracedFabric& traced, const Draft& draft) {
  Votes votes(traced.switches.size());
  for (const TracedFabric::Drop& it : traced.drops) {
    const auto nic = draft.find_nic(it.nic);
    if (nic && !draft.is_nic(far_end(*nic))) ++votes[it.leaf.at][draft.neighbour(*nic)];
  }
  return votes;
}

Votes votes_of_cables(const TracedFabric& traced, const AddressBook& book, const Draft& draft) {
  Votes votes(traced.switches.size());
  const auto vote = [&](const TracedFabric::End& near, const TracedFabric::End& far) {
    const auto port = port_with_address(near, book, draft);
    if (port && far.at != TracedFabric::kUnseen && draft.is_trunk(*port))
      ++votes[far.at][draft.neighbour(*port)];
  };
  for (const TracedFabric::Trunk& it : traced.trunks) {
    vote(it.a, it.b);
    vote(it.b, it.a);
  }
  return votes;
}

Votes votes_by_elimination(const TracedFabric& traced, const SwitchMatch& match,
                           const Draft& draft) {
  std::set<DeviceId> taken;
  for (const auto& it : match) {
    if (it) taken.insert(*it);
  }
  std::vector<std::set<DeviceId>> beside(match.size());
  for (const TracedFabric::Trunk& it : traced.trunks) {
    if (it.a.at == TracedFabric::kUnseen || it.b.at == TracedFabric::kUnseen) continue;
    if (const auto& device = match[it.a.at]; device && !match[it.b.at])
      beside[it.b.at].insert(*device);
    if (const auto& device = match[it.b.at]; device && !match[it.a.at])
      beside[it.a.at].insert(*device);
  }
  Votes votes(match.size());
  for (size_t at = 0; at < match.size(); ++at) {
    if (beside[at].empty()) continue;
    for (const DeviceId candidate : draft.neighbours(*beside[at].begin())) {
      if (taken.contains(candidate)) continue;
      const std::set<DeviceId> its = draft.neighbours(candidate);
      if (std::includes(its.begin(), its.end(), beside[at].begin(), beside[at].end()))
        votes[at][candidate] = 1;
      if (votes[at].size() > 1) break;
    }
  }
  return votes;
}

}  // namespace

std::optional<PortId> port_with_address(const TracedFabric::End& end, const AddressBook& book,
                                        const Draft& draft) {
  const auto owner = end.address && !end.loose ? book.find(*end.address) : book.end();
  return owner == book.end() ? std::nullopt
                             : draft.find_port(owner->second.device, owner->second.port);
}

SwitchMatch match_switches(const TracedFabric& traced, const AddressBook& book,
                           const Draft& draft) {
  SwitchMatch match;
  match.reserve(traced.switches.size());
  for (const Aliases::Switch& it : traced.switches) match.push_back(it.known);
  take_votes(votes_of_nics(traced, draft), match);
  take_votes(votes_of_cables(traced, book, draft), match);
  while (take_votes(votes_by_elimination(traced, match, draft), match)) {
  }
  return match;
}

}  // namespace fabricscope::collector
