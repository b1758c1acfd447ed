#include "analyzer/topology/shape.h"

#include <algorithm>
#include <set>

#include "analyzer/topology/recabling.h"
#include "common/base/majority.h"
#include "common/base/text.h"
#include "common/fabric/provisional.h"
#include "common/fabric/tiers.h"
#include "proto/fabric.pb.h"

namespace fabricscope::analyzer {
namespace {

// A value is the usual one when this share of its like, and three at least, have it.
constexpr double kUsualShare = 0.7;
// Some fifty legs of each NIC leave its leaf or come to it. Twenty-five miss a given uplink once in
// 10^10 times.
constexpr uint32_t kUplinksFoundPerNic = 2;

void add_oddity(api::TopologyShape& shape, const char* type, const std::vector<std::string>& names,
                std::string text) {
  api::Oddity& oddity = *shape.add_oddities();
  oddity.set_type(type);
  oddity.mutable_names()->Assign(names.begin(), names.end());
  oddity.set_text(std::move(text));
}

// One switch's cables, by the tier that they lead to.
struct Sides {
  uint32_t down = 0;
  uint32_t up = 0;
  uint32_t across = 0;
  double down_gbps = 0;
  double up_gbps = 0;
  bool speeds_known = true;
  uint32_t switches_up = 0;
  bool meets_stand_in = false;  // so that its cables cannot be counted
  bool up_traced = false;       // some uplink is known only from traces
  bool up_blurred = false;      // and may be several, as a switch answers alike on all its ports
};

Sides sides_of(const Topology& topology, const Tiers& tiers, DeviceId device) {
  Sides sides;
  std::set<DeviceId> above;
  for (const PortId port : topology.device(device).ports) {
    if (joins_stand_in(topology, port)) {
      sides.meets_stand_in = true;
      continue;
    }
    const uint32_t other = tiers.of(topology.owner(far_end(port)));
    if (other == tiers.of(device)) {
      ++sides.across;
      continue;
    }
    const bool up = other > tiers.of(device);
    ++(up ? sides.up : sides.down);
    (up ? sides.up_gbps : sides.down_gbps) += topology.speed_gbps(port).value_or(0);
    sides.speeds_known &= topology.speed_gbps(port).has_value();
    if (!up) continue;
    above.insert(topology.owner(far_end(port)));
    if (topology.witness(port) != Witness::kTraces) continue;
    sides.up_traced = true;
    sides.up_blurred |= topology.shares_address(port) || topology.shares_address(far_end(port));
  }
  sides.switches_up = static_cast<uint32_t>(above.size());
  return sides;
}

void add_missing_uplinks(const Topology& topology, const std::map<DeviceId, Sides>& switches,
                         bool are_leaves, api::TopologyShape& shape) {
  std::map<uint32_t, uint32_t> cables;
  std::map<uint32_t, uint32_t> neighbours;
  for (const auto& [device, it] : switches) {
    if (it.meets_stand_in) continue;
    if (!it.up_blurred) ++cables[it.up];
    ++neighbours[it.switches_up];
  }
  const uint32_t usual_cables = usual_of(cables, kUsualShare).value_or(0);
  const uint32_t usual_neighbours = usual_of(neighbours, kUsualShare).value_or(0);
  for (const auto& [device, it] : switches) {
    const uint32_t own = it.up_blurred ? it.switches_up : it.up;
    const uint32_t usual = it.up_blurred ? usual_neighbours : usual_cables;
    // Traces show only the cables that flows take, and a NIC's flows are sure to find only a few.
    const bool all_found = !it.up_traced || (are_leaves && kUplinksFoundPerNic * it.down >= usual);
    if (it.meets_stand_in || !all_found || own >= usual) continue;
    const std::string& name = topology.device(device).name;
    add_oddity(shape, "uplinks", {name},
               fmt::format("{} has {}, and most of its tier have {}.", name,
                           it.up_blurred ? "uplinks to " + count_of(own, "switch")
                                         : count_of(own, "uplink"),
                           usual));
  }
}

void describe_tier(const Topology& topology, const std::map<DeviceId, Sides>& switches,
                   api::Tier& tier, api::TopologyShape& shape) {
  tier.set_switches(static_cast<uint32_t>(switches.size()));
  tier.set_by_speed(std::all_of(switches.begin(), switches.end(),
                                [](const auto& it) { return it.second.speeds_known; }));
  std::set<double> ratios;
  uint32_t ends_across = 0;
  for (const auto& [device, it] : switches) {
    tier.set_cables_down(tier.cables_down() + it.down);
    tier.set_cables_up(tier.cables_up() + it.up);
    ends_across += it.across;
    if (it.up > 0 && !it.meets_stand_in && !it.up_blurred)
      ratios.insert(round_to_digits(
          tier.by_speed() ? it.down_gbps / it.up_gbps : static_cast<double>(it.down) / it.up, 3));
  }
  tier.set_cables_across(ends_across / 2);
  if (!ratios.empty()) {
    tier.set_least_oversubscription(*ratios.begin());
    tier.set_most_oversubscription(*ratios.rbegin());
  }
  add_missing_uplinks(topology, switches, tier.tier() == 1, shape);
}

// By device; 0 for a host, and for a switch that no host reaches.
std::vector<uint32_t> number_planes(const Topology& topology) {
  std::vector<uint32_t> planes(topology.devices().size());
  uint32_t count = 0;
  std::vector<DeviceId> next;
  const auto reach = [&](PortId from, uint32_t plane) {
    const DeviceId device = topology.owner(far_end(from));
    if (topology.device(device).is_host || planes[index(device)] != 0) return false;
    planes[index(device)] = plane;
    next.push_back(device);
    return true;
  };
  for (const PortId nic : topology.nics()) {
    count += reach(nic, count + 1) ? 1 : 0;
    while (!next.empty()) {
      const DeviceId device = next.back();
      next.pop_back();
      for (const PortId port : topology.device(device).ports) reach(port, count);
    }
  }
  return planes;
}

DeviceId leaf_of(const Topology& topology, PortId nic) { return topology.owner(far_end(nic)); }

// The most that any one host is on, since hosts of two kinds have different names for the same.
uint32_t count_rails(const Topology& topology, const std::map<DeviceId, std::string>& rails) {
  std::map<DeviceId, uint32_t> by_host;
  uint32_t most = 0;
  for (const PortId nic : topology.nics()) {
    const auto rail = rails.find(leaf_of(topology, nic));
    if (rail != rails.end() && rail->second == topology.port(nic).name)
      most = std::max(most, ++by_host[topology.owner(nic)]);
  }
  return most > 1 ? most : 0;
}

// Returns the NICs that it has told of.
std::set<PortId> add_wrong_rails(const Topology& topology,
                                 const std::map<DeviceId, std::string>& rails,
                                 api::TopologyShape& shape) {
  const auto wrong_rail = [&](PortId nic) {
    const auto rail = rails.find(leaf_of(topology, nic));
    // A host of another kind has NICs of other names, which say nothing of its rails.
    const std::string& name = topology.port(nic).name;
    return rail == rails.end() || rail->second == name ||
                   !topology.find_port(topology.owner(nic), rail->second)
               ? nullptr
               : &rail->second;
  };
  std::set<PortId> told;
  for (const PortId nic : topology.nics()) {
    const std::string* rail = wrong_rail(nic);
    if (rail == nullptr || !told.insert(nic).second) continue;
    const std::string name = topology.port_name(nic);
    const auto other = topology.find_port(topology.owner(nic), *rail);
    if (other && wrong_rail(*other) != nullptr && *wrong_rail(*other) == topology.port(nic).name) {
      told.insert(*other);
      add_oddity(shape, "rail", {name, topology.port_name(*other)},
                 fmt::format("{} and {} are on each other's rails; exchange those two plugs.", name,
                             topology.port_name(*other)));
    } else {
      add_oddity(shape, "rail", {name},
                 fmt::format("{} is on {}, which takes {} from other hosts.", name,
                             topology.device(leaf_of(topology, nic)).name, *rail));
    }
  }
  return told;
}

void add_wrong_planes(const Topology& topology, const std::vector<uint32_t>& planes,
                      const std::set<PortId>& told, api::TopologyShape& shape) {
  std::map<std::string, std::map<uint32_t, uint32_t>> votes;
  for (const PortId nic : topology.nics()) {
    if (!joins_stand_in(topology, nic))
      ++votes[topology.port(nic).name][planes[index(leaf_of(topology, nic))]];
  }
  std::map<std::string, std::optional<uint32_t>> usual;
  for (const auto& [name, own] : votes) usual[name] = usual_of(own, kUsualShare);
  for (const PortId nic : topology.nics()) {
    const std::string& name = topology.port(nic).name;
    const uint32_t plane = planes[index(leaf_of(topology, nic))];
    if (!topology.has_name(nic) || told.contains(nic) || joins_stand_in(topology, nic) ||
        usual[name].value_or(plane) == plane)
      continue;
    add_oddity(
        shape, "plane", {topology.port_name(nic)},
        fmt::format("{} is on {}, which has no way to the {} of most hosts.",
                    topology.port_name(nic), topology.device(leaf_of(topology, nic)).name, name));
  }
}

void count_cables(const Topology& topology, api::TopologyShape& shape) {
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const PortId port{id};
    if (joins_stand_in(topology, port)) continue;
    if (id % 2 == 0) shape.set_cables(shape.cables() + 1);
    if (topology.discovered()) continue;
    if (!topology.has_name(port)) shape.set_ports_unnamed(shape.ports_unnamed() + 1);
    if (!topology.is_nic(port) && !topology.port(port).address)
      shape.set_switch_ports_without_address(shape.switch_ports_without_address() + 1);
  }
}

api::TopologyShape infer_design(const Topology& topology) {
  api::TopologyShape shape;
  const Tiers tiers(topology);
  std::map<uint32_t, std::map<DeviceId, Sides>> by_tier;
  std::vector<std::string> unconnected;
  for (uint32_t id = 0; id < topology.devices().size(); ++id) {
    const DeviceId device{id};
    if (topology.device(device).is_stand_in()) continue;
    if (tiers.of(device) > 0) {
      by_tier[tiers.of(device)][device] = sides_of(topology, tiers, device);
    } else if (!topology.device(device).is_host || topology.device(device).ports.empty()) {
      unconnected.push_back(topology.device(device).name);
    }
  }
  for (const auto& [number, switches] : by_tier) {
    api::Tier& tier = *shape.add_tiers();
    tier.set_tier(number);
    describe_tier(topology, switches, tier, shape);
  }

  const std::vector<uint32_t> planes = number_planes(topology);
  shape.set_planes(planes.empty() ? 0 : *std::max_element(planes.begin(), planes.end()));
  const std::map<DeviceId, std::string> rails = find_rails(topology);
  shape.set_rails(count_rails(topology, rails));
  add_wrong_planes(topology, planes, add_wrong_rails(topology, rails, shape), shape);
  if (!unconnected.empty())
    add_oddity(shape, "unconnected", unconnected,
               fmt::format("No cable leads from any host to {}.", list_of(unconnected)));
  return shape;
}

}  // namespace

std::map<DeviceId, std::string> find_rails(const Topology& topology) {
  std::map<DeviceId, std::map<std::string, uint32_t>> names;
  for (const PortId nic : topology.nics()) {
    if (topology.has_name(nic) && !topology.is_nic(far_end(nic)) && !joins_stand_in(topology, nic))
      ++names[leaf_of(topology, nic)][topology.port(nic).name];
  }
  std::map<DeviceId, std::string> rails;
  std::set<std::string> distinct;
  for (const auto& [leaf, votes] : names) {
    const auto rail = votes.size() == 1 ? votes.begin()->first : usual_of(votes, kUsualShare);
    if (rail) distinct.insert(rails[leaf] = *rail);
  }
  if (distinct.size() < 2 ||
      static_cast<double>(rails.size()) < kUsualShare * static_cast<double>(names.size()))
    rails.clear();
  return rails;
}

api::TopologyShape describe_shape(const Topology& topology) {
  api::TopologyShape shape = infer_design(topology);
  shape.set_version(topology_version_text(topology.version()));
  *shape.mutable_makeup() = makeup_of(topology);
  shape.set_hosts(topology.host_count());
  shape.set_switches(shape.makeup().named_switches() + shape.makeup().traced_switches());
  shape.set_nics(static_cast<uint32_t>(topology.nics().size()));
  count_cables(topology, shape);
  for (const Recabling& it : find_recablings(topology))
    *shape.add_displaced() = as_change(topology, it);
  return shape;
}

std::vector<api::Oddity> find_odd_cabling(const Topology& topology) {
  const api::TopologyShape shape = infer_design(topology);
  return {shape.oddities().begin(), shape.oddities().end()};
}

api::TopologyMakeup makeup_of(const Topology& topology) {
  const auto count = [&](Standing standing) {
    return static_cast<uint32_t>(
        std::count_if(topology.devices().begin(), topology.devices().end(),
                      [&](const Device& it) { return !it.is_host && it.standing == standing; }));
  };
  api::TopologyMakeup makeup;
  makeup.set_discovered(topology.discovered());
  makeup.set_named_switches(count(Standing::kNamed));
  makeup.set_traced_switches(count(Standing::kTraced));
  makeup.set_groups(count(Standing::kGroup));
  makeup.set_unseen_switches(count(Standing::kUnseen) > 0);
  return makeup;
}

}  // namespace fabricscope::analyzer
