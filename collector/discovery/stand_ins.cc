#include "collector/discovery/stand_ins.h"

#include <algorithm>
#include <map>

#include <boost/pending/disjoint_sets.hpp>

#include "collector/discovery/nic_groups.h"
#include "collector/discovery/traced_cables.h"

namespace fabricscope::collector {
namespace {

// Among more, routine probes would leave some pairs of groups with no flow.
constexpr size_t kMostMeshedGroups = 16;

void add_groups(const NicBook& book, Draft& draft) {
  std::vector<NicBook::Id> hidden;
  for (NicBook::Id id = 0; id < book.nics().size(); ++id) {
    if (book.nics()[id].placed && !draft.find_nic(book.nics()[id].name)) hidden.push_back(id);
  }
  for (const NicGroup& group : group_nics(book, hidden)) {
    const DeviceId device = draft.add_device(group.name, false, Standing::kGroup);
    for (const NicBook::Id id : group.nics) {
      const std::string& nic = book.nics()[id].name;
      if (const auto host = draft.base().find_host(host_of(nic))) {
        draft.add_cable({*host, port_of(nic)}, {device, host_of(nic) + "/" + port_of(nic)},
                        Witness::kTraces);
      }
    }
  }
}

// For each set of NICs that reach each other, their leaves.
std::map<size_t, std::set<DeviceId>> leaves_by_island(const NicBook& book, const Draft& draft) {
  std::map<size_t, std::set<DeviceId>> leaves;
  const auto add = [&](size_t island, std::optional<PortId> nic) {
    if (nic && !draft.is_nic(far_end(*nic))) leaves[island].insert(draft.neighbour(*nic));
  };
  if (!draft.has_file()) {
    for (NicBook::Id id = 0; id < book.nics().size(); ++id)
      add(book.island(id), draft.find_nic(book.nics()[id].name));
    return leaves;
  }
  const Topology& plan = draft.base();
  boost::disjoint_sets_with_storage<> joined(draft.devices().size());
  for (uint32_t id = 0; id < plan.link_count(); id += 2) {
    const PortId port{id};
    if (draft.is_trunk(port))
      joined.union_set(index(draft.owner(port)), index(draft.neighbour(port)));
  }
  for (const PortId nic : plan.nics()) {
    if (draft.exists(nic)) add(joined.find_set(index(draft.neighbour(nic))), nic);
  }
  return leaves;
}

// The switches that trunks lead to from these leaves, tier by tier.
std::vector<std::set<DeviceId>> tiers_above(std::set<DeviceId> tier, const Draft& draft) {
  std::vector<std::set<DeviceId>> tiers;
  std::set<DeviceId> seen = tier;
  while (!tier.empty()) {
    for (const DeviceId device : tiers.emplace_back(std::exchange(tier, {}))) {
      for (const DeviceId next : draft.neighbours(device)) {
        if (seen.insert(next).second) tier.insert(next);
      }
    }
  }
  return tiers;
}

void link_stand_in(DeviceId a, DeviceId b, Draft& draft) {
  const auto facing = [&](DeviceId own, DeviceId other) {
    const std::string& name = draft.device(other).name;
    return Port{own,
                draft.device(own).is_stand_in() ? name : draft.free_port_name(own, "to-" + name)};
  };
  draft.add_cable(facing(a, b), facing(b, a), Witness::kTraces);
}

void join_parts(const std::map<size_t, std::set<DeviceId>>& parts, Draft& draft) {
  const bool only_groups = std::all_of(parts.begin(), parts.end(), [&](const auto& it) {
    return draft.device(*it.second.begin()).standing == Standing::kGroup;
  });
  if (only_groups && parts.size() <= kMostMeshedGroups) {
    for (auto a = parts.begin(); a != parts.end(); ++a) {
      for (auto b = std::next(a); b != parts.end(); ++b)
        link_stand_in(*a->second.begin(), *b->second.begin(), draft);
    }
    return;
  }
  const DeviceId unseen = unseen_switch(draft);
  std::vector<DeviceId> tops;
  for (const auto& [part, leaves] : parts) {
    const auto tiers = tiers_above(leaves, draft);
    if (std::none_of(tiers.begin(), tiers.end(),
                     [&](const auto& it) { return it.contains(unseen); }))
      tops.insert(tops.end(), tiers.back().begin(), tiers.back().end());
  }
  for (const DeviceId top : tops) link_stand_in(top, unseen, draft);
}

}  // namespace

void add_stand_ins(const NicBook& nics, Draft& draft) {
  if (!draft.has_file()) add_groups(nics, draft);
  boost::disjoint_sets_with_storage<> joined(draft.devices().size());
  for (uint32_t id = 0; id < draft.port_count(); id += 2) {
    const PortId port{id};
    if (draft.exists(port) && draft.is_trunk(port))
      joined.union_set(index(draft.owner(port)), index(draft.neighbour(port)));
  }
  for (const auto& [island, leaves] : leaves_by_island(nics, draft)) {
    std::map<size_t, std::set<DeviceId>> parts;
    for (const DeviceId leaf : leaves) parts[joined.find_set(index(leaf))].insert(leaf);
    if (parts.size() > 1) join_parts(parts, draft);
  }
}

}  // namespace fabricscope::collector
