#include "analyzer/recovery/capacity.h"

#include <algorithm>
#include <set>

#include <boost/dynamic_bitset.hpp>

#include "common/base/text.h"

namespace fabricscope::recovery {
namespace {

bool is_lost(const std::vector<bool>& lost, PortId port) { return lost[index(port) / 2]; }

// Whether a host depends on it.
bool serves_a_host(const Topology& topology, const std::vector<bool>& lost, DeviceId device) {
  return std::ranges::any_of(topology.device(device).ports, [&](PortId port) {
    return topology.is_nic(far_end(port)) && !is_lost(lost, port);
  });
}

// For each switch, one of those that cables still join it to. Hosts do not forward.
std::vector<DeviceId> islands_of(const Topology& topology, std::span<const DeviceId> switches,
                                 const std::vector<bool>& lost) {
  std::vector<DeviceId> islands(topology.devices().size());
  std::vector<bool> reached(islands.size());
  for (const DeviceId first : switches) {
    for (std::vector<DeviceId> next{first}; !next.empty();) {
      const DeviceId device = next.back();
      next.pop_back();
      if (reached[index(device)]) continue;
      reached[index(device)] = true;
      islands[index(device)] = first;
      for (const PortId port : topology.device(device).ports) {
        if (!is_lost(lost, port) && !topology.is_nic(far_end(port)))
          next.push_back(topology.owner(far_end(port)));
      }
    }
  }
  return islands;
}

}  // namespace

Capacity::Capacity(const Topology& topology)
    : topology_(topology), tiers_(topology), lost_(topology.link_count() / 2) {
  for (uint32_t device = 0; device < topology.devices().size(); ++device) {
    if (!topology.devices()[device].is_host) switches_.push_back(DeviceId{device});
  }
  std::ranges::stable_sort(switches_, std::greater(), [&](DeviceId it) { return tiers_.of(it); });
}

void Capacity::miss(DeviceId one, DeviceId other) {
  // A switch that has lost its last cable has no tier, and was the upper one.
  const auto height = [&](DeviceId it) { return tiers_.of(it) == 0 ? ~0U : tiers_.of(it); };
  if (!topology_.device(one).is_host && !topology_.device(other).is_host)
    ++missing_uplinks_[height(one) < height(other) ? one : other];
}

Capacity::Lost Capacity::with(std::span<const LinkId> cables, bool lost) const {
  Lost changed = lost_;
  for (const LinkId it : cables) changed[index(it) / 2] = lost;
  return changed;
}

bool Capacity::leads_up(PortId port) const {
  return tiers_.of(topology_.owner(far_end(port))) > tiers_.of(topology_.owner(port));
}

// It must keep its share both of the cables and, where all their speeds are known, of the speed.
std::optional<std::string> Capacity::too_few_uplinks(DeviceId device, const Lost& lost,
                                                     double least_share) const {
  const auto missing = missing_uplinks_.find(device);
  uint32_t all = missing == missing_uplinks_.end() ? 0 : missing->second;
  uint32_t left = 0;
  bool by_speed = all == 0;
  double all_gbps = 0;
  double left_gbps = 0;
  for (const PortId port : topology_.device(device).ports) {
    if (!leads_up(port)) continue;
    const auto gbps = topology_.speed_gbps(port);
    by_speed = by_speed && gbps;
    ++all;
    all_gbps += gbps.value_or(0);
    if (is_lost(lost, port)) continue;
    ++left;
    left_gbps += gbps.value_or(0);
  }
  constexpr double kRounding = 1e-9;
  const bool too_few = left + kRounding < least_share * all;
  if (!too_few && (!by_speed || left_gbps + kRounding >= least_share * all_gbps))
    return std::nullopt;
  return fmt::format("{} would be left with {} of its {}, and must keep {:g}%",
                     topology_.device(device).name, too_few ? left : left_gbps,
                     too_few ? count_of(all, "uplink") : fmt::format("{} Gb/s up", all_gbps),
                     100 * least_share);
}

std::optional<std::string> Capacity::too_few_uplinks(std::span<const LinkId> cables,
                                                     double least_share,
                                                     std::optional<DeviceId> leaving) const {
  std::set<DeviceId> below;
  for (const LinkId cable : cables) {
    for (const PortId port : {from_port(cable), to_port(cable)}) {
      if (!topology_.is_nic(port) && leads_up(port)) below.insert(topology_.owner(port));
    }
  }
  if (leaving && tiers_.of(*leaving) > 1) below.erase(*leaving);
  const Lost after = with(cables, true);
  for (const DeviceId device : below) {
    if (auto problem = too_few_uplinks(device, after, least_share)) return problem;
  }
  return std::nullopt;
}

std::optional<std::pair<DeviceId, DeviceId>> Capacity::parted_by_cables(const Lost& before,
                                                                        const Lost& after) const {
  const std::vector<DeviceId> were = islands_of(topology_, switches_, before);
  const std::vector<DeviceId> are = islands_of(topology_, switches_, after);
  std::map<DeviceId, DeviceId> first_leaves;
  for (const DeviceId leaf : switches_) {
    if (!serves_a_host(topology_, after, leaf)) continue;
    const DeviceId first = first_leaves.try_emplace(were[index(leaf)], leaf).first->second;
    if (are[index(first)] != are[index(leaf)]) return std::pair(first, leaf);
  }
  return std::nullopt;
}

// Routing goes up and then down, so two leaves that keep different halves of the spines are parted
// though cables still join them.
std::optional<std::pair<DeviceId, DeviceId>> Capacity::parted_by_tiers(const Lost& before,
                                                                       const Lost& after) const {
  using Switches = boost::dynamic_bitset<>;
  const auto ancestors = [&](const Lost& lost) {
    std::vector<Switches> above(topology_.devices().size());
    for (size_t at = 0; at < switches_.size(); ++at) {
      Switches& own = above[index(switches_[at])] = Switches(switches_.size());
      own.set(at);
      for (const PortId port : topology_.device(switches_[at]).ports) {
        if (leads_up(port) && !is_lost(lost, port))
          own |= above[index(topology_.owner(far_end(port)))];
      }
    }
    return above;
  };
  const std::vector<Switches> were = ancestors(before);
  const std::vector<Switches> are = ancestors(after);
  std::vector<DeviceId> leaves;
  std::ranges::copy_if(switches_, std::back_inserter(leaves),
                       [&](DeviceId it) { return serves_a_host(topology_, after, it); });
  for (const DeviceId one : leaves) {
    if (were[index(one)] == are[index(one)]) continue;
    for (const DeviceId other : leaves) {
      if (!are[index(one)].intersects(are[index(other)]) &&
          were[index(one)].intersects(were[index(other)]))
        return std::pair(one, other);
    }
  }
  return std::nullopt;
}

std::optional<std::string> Capacity::cut_off(std::span<const LinkId> cables) const {
  const Lost before = with(cables, false);
  const Lost after = with(cables, true);
  for (const LinkId cable : cables) {
    for (const PortId end : {from_port(cable), to_port(cable)}) {
      const Device& device = topology_.device(topology_.owner(end));
      if (device.is_host &&
          std::ranges::all_of(device.ports, [&](PortId it) { return is_lost(after, it); }))
        return fmt::format("{} would be left with no link", device.name);
    }
  }
  auto parted = parted_by_cables(before, after);
  if (!parted) parted = parted_by_tiers(before, after);
  if (!parted) return std::nullopt;
  return fmt::format("the hosts of {} would have no route to those of {}",
                     topology_.device(parted->first).name, topology_.device(parted->second).name);
}

}  // namespace fabricscope::recovery
