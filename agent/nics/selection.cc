#include "agent/nics/selection.h"

#include <algorithm>

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

template <class T, class Predicate>
const T* find_one(const std::vector<T>& items, Predicate predicate) {
  const auto found = std::find_if(items.begin(), items.end(), predicate);
  return found == items.end() ? nullptr : &*found;
}

template <class T>
bool holds(const std::vector<T>& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

// What the topology says of a port, and the hardware that answers to it.
struct Wanted {
  std::string name;
  std::optional<IpAddress> address;
  const Interface* interface = nullptr;
  const RdmaPort* rdma = nullptr;
};

// "mlx5_0", "mlx5_0:1" or "mlx5_0/1", for an adapter called "mlx5_0"
bool is_named(const RdmaPort& port, std::string_view adapter, const std::string& name) {
  return (boost::iequals(name, adapter) && port.number == 1) ||
         boost::iequals(name, fmt::format("{}:{}", adapter, port.number)) ||
         boost::iequals(name, fmt::format("{}/{}", adapter, port.number));
}

std::string name_of(const RdmaPort& port) {
  return port.number == 1 ? port.device : fmt::format("{}:{}", port.device, port.number);
}

std::string described_as(const RdmaPort& port) {
  return port.description.substr(port.description.rfind(' ') + 1);
}

bool has_routable_address(const Interface& interface) {
  return std::any_of(interface.addresses.begin(), interface.addresses.end(),
                     [](const IpAddress& it) { return !it.is_link_local(); });
}

// A topology that was made from the fabric's side knows an adapter only by its description.
const RdmaPort* find_rdma_port(const std::vector<RdmaPort>& ports, const std::string& name) {
  if (const RdmaPort* port =
          find_one(ports, [&](const RdmaPort& it) { return is_named(it, it.device, name); }))
    return port;
  const auto is_described = [&](const RdmaPort& it) {
    return !it.description.empty() && is_named(it, described_as(it), name);
  };
  return std::count_if(ports.begin(), ports.end(), is_described) == 1
             ? find_one(ports, is_described)
             : nullptr;
}

// An address identifies a NIC more surely than a name does, so it goes first.
Wanted locate(const Inventory& inventory, TransportMode mode, Wanted port) {
  const auto interface_named = [&](const std::string& name) {
    return find_one(inventory.interfaces, [&](const Interface& it) { return it.name == name; });
  };
  if (port.address) {
    port.interface = find_one(inventory.interfaces, [&](const Interface& it) {
      return holds(it.addresses, *port.address) || (it.loopback && port.address->is_loopback());
    });
  }
  if (port.interface == nullptr) port.interface = interface_named(port.name);
  if (port.interface == nullptr) {
    port.interface = find_one(inventory.interfaces, [&](const Interface& it) {
      return boost::iequals(it.name, port.name);
    });
  }
  port.rdma = find_rdma_port(inventory.rdma_ports, port.name);
  if (port.rdma == nullptr && port.interface != nullptr) {
    port.rdma = find_one(inventory.rdma_ports, [&](const RdmaPort& it) {
      return holds(it.interfaces, port.interface->name);
    });
  }
  if (port.interface != nullptr || port.rdma == nullptr || port.rdma->interfaces.empty())
    return port;
  // The address may be on a VLAN or an IPoIB child, and UDP cannot do without it.
  port.interface = interface_named(port.rdma->interfaces.front());
  if (mode != TransportMode::kUdp) return port;
  for (const std::string& name : port.rdma->interfaces) {
    const Interface* other = interface_named(name);
    if (other == nullptr || !has_routable_address(*other)) continue;
    port.interface = other;
    break;
  }
  return port;
}

bool matches(const std::vector<std::string>& patterns, const Wanted& port) {
  return matches_any(patterns, port.name) ||
         (port.interface != nullptr && matches_any(patterns, port.interface->name)) ||
         (port.rdma != nullptr && matches_any(patterns, port.rdma->device));
}

// Higher is better, and 0 will not do. Without the topology's word, IPv4 goes before IPv6.
int suitability(const IpAddress& address, const Wanted& port) {
  if (port.address) return address == *port.address ? 1 : 0;
  if (address.is_link_local()) return 0;
  return address.is_v4() ? 2 : 1;
}

void choose_udp(const Wanted& port, NicChoice& choice) {
  choice.transport = wire::TRANSPORT_UDP;
  if (port.interface == nullptr) {
    choice.problem = fmt::format("{} has no network interface to send UDP from", port.name);
    return;
  }
  std::vector<IpAddress> addresses = port.interface->addresses;
  if (port.interface->loopback && port.address && port.address->is_loopback()) {
    addresses.push_back(*port.address);
  }
  int best = 0;
  for (const IpAddress& address : addresses) {
    if (suitability(address, port) <= best) continue;
    best = suitability(address, port);
    choice.address = address;
  }
  if (!port.interface->running) {
    if (port.interface->enabled) choice.trouble = wire::Nic::TROUBLE_LINK_DOWN;
    choice.problem = fmt::format("{} is down", choice.interface);
  } else if (best == 0 && port.address) {
    choice.trouble = wire::Nic::TROUBLE_MISCONFIGURED;
    choice.problem = fmt::format("{} does not have the address {} that the topology gives it",
                                 choice.interface, port.address->text());
  } else if (best == 0) {
    choice.trouble = wire::Nic::TROUBLE_MISCONFIGURED;
    choice.problem = fmt::format("{} has no routable address", choice.interface);
  }
}

// A GID is chosen by address and type. Its index differs between hosts and moves after a flap.
const Gid* choose_gid(const Wanted& port) {
  if (port.rdma->infiniband) return port.rdma->gids.empty() ? nullptr : &port.rdma->gids.front();
  const auto rank = [&](const Gid& gid) {
    const int fit = gid.roce_v2 ? suitability(gid.address, port) : 0;
    return std::tuple(fit > 0, gid.interface == port.name, fit);
  };
  const Gid* best = nullptr;
  for (const Gid& gid : port.rdma->gids) {
    if (std::get<0>(rank(gid)) && (best == nullptr || rank(gid) > rank(*best))) best = &gid;
  }
  return best;
}

// RoCE drivers call a port "Disabled" whatever took it down, so only its interface can tell. An
// InfiniBand port that waits for a subnet manager is physically up.
bool has_lost_its_link(const Wanted& port) {
  const RdmaPort& rdma = *port.rdma;
  if (rdma.state != "DOWN") return false;
  if (!rdma.infiniband && port.interface != nullptr) {
    return port.interface->enabled && !port.interface->running;
  }
  return !rdma.physical_state.empty() && rdma.physical_state != "Disabled" &&
         rdma.physical_state != "LinkUp";
}

void choose_verbs(const Wanted& port, NicChoice& choice) {
  if (port.rdma == nullptr) {
    choice.problem =
        fmt::format("{} has no RDMA device; --transport auto would use UDP", port.name);
    return;
  }
  const RdmaPort& rdma = *port.rdma;
  choice.transport = rdma.infiniband ? wire::TRANSPORT_INFINIBAND : wire::TRANSPORT_ROCE;
  choice.driver = rdma.driver;
  const Gid* gid = choose_gid(port);
  if (rdma.state != "ACTIVE") {
    if (has_lost_its_link(port)) choice.trouble = wire::Nic::TROUBLE_LINK_DOWN;
    choice.problem = fmt::format("{} port {} is {}", rdma.device, rdma.number,
                                 rdma.state.empty() ? "in an unreadable state" : rdma.state);
  } else if (gid == nullptr) {
    choice.trouble = wire::Nic::TROUBLE_MISCONFIGURED;
    choice.problem =
        fmt::format("{} has no RoCEv2 GID for {}; check the interface's addresses", rdma.device,
                    port.address ? port.address->text() : "a routable address");
  } else {
    choice.address = gid->address;
    choice.gid_index = gid->index;
    if (!gid->interface.empty()) choice.interface = gid->interface;
  }
}

// Probes must share the jobs' queues, or they miss the jobs' losses.
void choose_traffic_class(const Wanted& port, const Inventory& inventory,
                          const SelectionOptions& options, NicChoice& choice) {
  using Source = std::pair<std::optional<uint8_t>, const char*>;
  std::vector<Source> sources = {{options.service_level, "service_level in the agent's config"},
                                 {inventory.nccl.service_level, "NCCL_IB_SL in nccl.conf"}};
  if (choice.transport != wire::TRANSPORT_INFINIBAND) {
    const RdmaPort none;
    const RdmaPort& rdma = port.rdma != nullptr ? *port.rdma : none;
    sources = {{options.traffic_class, "traffic_class in the agent's config"},
               {rdma.forced_traffic_class, "the device's tc/traffic_class setting"},
               {inventory.nccl.traffic_class, "NCCL_IB_TC in nccl.conf"},
               {rdma.default_traffic_class, "the device's default_roce_tos setting"}};
  }
  const Source* source = find_one(sources, [](const Source& it) { return it.first.has_value(); });
  choice.traffic_class_guessed = source == nullptr;
  choice.traffic_class = source != nullptr ? source->first.value_or(0) : 0;
  choice.traffic_class_source = source != nullptr ? source->second : "a guess";
}

// Two limited members cannot talk, so full membership goes first. Then the lowest index does, as
// jobs take index 0 unless told otherwise.
template <class Predicate>
const Partition* best_partition(const RdmaPort& port, Predicate fits) {
  const Partition* full = find_one(
      port.partitions, [&](const Partition& it) { return fits(it) && it.is_full_member(); });
  return full != nullptr ? full : find_one(port.partitions, fits);
}

// A key is looked up by value, since its index differs between hosts.
void choose_partition(const Wanted& port, const NcclSettings& nccl, const SelectionOptions& options,
                      NicChoice& choice) {
  std::optional<uint16_t> key;
  std::optional<uint16_t> position;
  std::string source = "the port's table";
  if (options.partition_key) {
    key = options.partition_key;
    source = "partition_key in the agent's config";
  } else if (nccl.partition_key) {
    key = nccl.partition_key;
    source = "NCCL_IB_PKEY_VALUE in nccl.conf";
  } else if (nccl.partition_index) {
    position = nccl.partition_index;
    source = "NCCL_IB_PKEY in nccl.conf";
  } else if (port.interface != nullptr && port.interface->partition_key) {
    key = port.interface->partition_key;
    source = port.interface->name;
  }
  const Partition* found = best_partition(*port.rdma, [&](const Partition& it) {
    return (!key || it.is_of(*key)) && (!position || it.index == *position);
  });
  if (found != nullptr) {
    choice.partition = *found;
    choice.reason += fmt::format(
        ", with partition key {:#06x} from {}{}", found->key, source,
        found->is_full_member() ? "" : " (a limited member, which reaches only full ones)");
  } else if (key || position) {
    choice.trouble = wire::Nic::TROUBLE_MISCONFIGURED;
    choice.problem = fmt::format(
        "{} has no partition key {}, which {} asks for; check the subnet manager's partitions",
        name_of(*port.rdma),
        key ? fmt::format("{:#06x}", *key) : fmt::format("at index {}", position.value_or(0)),
        source);
  }
}

std::vector<std::string> aliases_of(const Wanted& port, const Inventory& inventory,
                                    const NicChoice& choice) {
  std::vector<std::string> aliases;
  const auto add = [&](const std::string& alias) {
    if (!alias.empty() && !holds(aliases, alias)) aliases.push_back(alias);
  };
  add(choice.interface);
  if (port.interface != nullptr) {
    add(port.interface->name);
    add(port.interface->mac);
  }
  if (port.rdma == nullptr) return aliases;
  const RdmaPort& rdma = *port.rdma;
  add(name_of(rdma));
  if (rdma.infiniband && !rdma.gids.empty() && rdma.gids.front().index == 0) {
    const auto& octets = rdma.gids.front().address.octets;
    add(fmt::format("0x{:02x}", fmt::join(octets.begin() + 8, octets.end(), "")));
  }
  // A factory's description is the same on every adapter, and so names none.
  std::string described = described_as(rdma);
  if (rdma.number != 1) described += fmt::format(":{}", rdma.number);
  if (find_rdma_port(inventory.rdma_ports, described) == &rdma) add(described);
  return aliases;
}

NicChoice choose(const Wanted& port, const Inventory& inventory, const SelectionOptions& options) {
  NicChoice choice{.port = port.name, .udp_port = options.udp_port};
  if (matches(options.excluded, port)) {
    choice.problem = "exclude_nics in the agent's config leaves it out";
    return choice;
  }
  if (port.interface == nullptr && port.rdma == nullptr) {
    choice.problem = fmt::format("this host has no interface or RDMA device named {}", port.name);
    return choice;
  }
  if (!options.only.empty() && !matches(options.only, port)) {
    choice.problem = "it matches none of the patterns under nics in the agent's config";
    return choice;
  }
  if (port.interface != nullptr) {
    choice.interface = port.interface->name;
    choice.interface_index = port.interface->index;
    choice.mtu = port.interface->mtu;
  }
  if (port.rdma != nullptr) {
    choice.rdma_device = port.rdma->device;
    choice.rdma_port = port.rdma->number;
  }
  if (options.mode == TransportMode::kUdp) {
    choice.reason = "the agent is set to udp";
    choose_udp(port, choice);
  } else if (options.mode == TransportMode::kVerbs) {
    choice.reason = "the agent is set to verbs";
    choose_verbs(port, choice);
  } else if (port.rdma == nullptr) {
    choice.reason = "it has no RDMA device";
    choose_udp(port, choice);
  } else {
    choice.reason = fmt::format("it has the {} device {}",
                                port.rdma->infiniband ? "InfiniBand" : "RoCE", port.rdma->device);
    choice.may_fall_back = !port.rdma->infiniband && port.interface != nullptr;
    choose_verbs(port, choice);
  }
  // The GID may be a VLAN's.
  if (const Interface* used = find_one(
          inventory.interfaces, [&](const Interface& it) { return it.name == choice.interface; }))
    choice.interface_index = used->index;
  choose_traffic_class(port, inventory, options, choice);
  if (choice.transport == wire::TRANSPORT_INFINIBAND && choice.problem.empty()) {
    choose_partition(port, inventory.nccl, options, choice);
  }
  return choice;
}

// iWARP and EFA devices are up without a RoCEv2 GID, even a link-local one.
bool can_carry_probes(const RdmaPort& port, TransportMode mode) {
  if (mode == TransportMode::kUdp) return !port.interfaces.empty();
  return port.infiniband || port.state != "ACTIVE" ||
         find_one(port.gids, [](const Gid& it) { return it.roce_v2; }) != nullptr;
}

// Every RDMA port, or on a host with none every interface that leads somewhere.
std::vector<Wanted> fabric_candidates(const Inventory& inventory, const SelectionOptions& options) {
  std::vector<Wanted> candidates;
  const auto add = [&](const std::string& name) {
    Wanted port = locate(inventory, options.mode, {name});
    if (!matches(options.excluded, port)) candidates.push_back(std::move(port));
  };
  for (const RdmaPort& port : inventory.rdma_ports) {
    if (can_carry_probes(port, options.mode)) add(name_of(port));
  }
  if (!candidates.empty()) return candidates;
  const auto is_excluded = [&](const std::string& it) { return matches_any(options.excluded, it); };
  for (const Interface& it : inventory.interfaces) {
    if (!it.loopback && !it.is_plumbing && has_routable_address(it) &&
        find_one(it.rdma_devices, is_excluded) == nullptr) {
      add(it.name);
    }
  }
  return candidates;
}

bool is_management(const Inventory& inventory, const Wanted& port) {
  const std::string& management = inventory.management_interface;
  return (port.interface != nullptr && port.interface->name == management) ||
         (port.rdma != nullptr && holds(port.rdma->interfaces, management));
}

// The management NIC is taken only while no other has so much as a link, or is in the plan.
bool can_spare_management(const Inventory& inventory, const wire::Plan& plan,
                          const SelectionOptions& options) {
  const auto is_better = [&](const Wanted& it) {
    return !is_management(inventory, it) && (it.rdma == nullptr || it.rdma->state != "DOWN");
  };
  return find_one(fabric_candidates(inventory, options), is_better) != nullptr ||
         std::any_of(plan.ports().begin(), plan.ports().end(), [&](const wire::Plan::Port& it) {
           return !is_management(inventory, locate(inventory, options.mode, {it.name()}));
         });
}

std::vector<Wanted> find_matching_ports(const Inventory& inventory,
                                        const SelectionOptions& options) {
  std::vector<Wanted> ports;
  const auto add = [&](const std::string& name) {
    Wanted port = locate(inventory, options.mode, {name});
    if (matches(options.only, port) && !matches(options.excluded, port))
      ports.push_back(std::move(port));
  };
  for (const RdmaPort& port : inventory.rdma_ports) add(name_of(port));
  for (const Interface& interface : inventory.interfaces) {
    if (!interface.loopback) add(interface.name);
  }
  return ports;
}

// Down or without an address, as a port that nobody uses is.
bool is_unused(const Wanted& port, const NicChoice& choice) {
  if (choice.transport == wire::TRANSPORT_ROCE || choice.transport == wire::TRANSPORT_INFINIBAND) {
    return choice.address == IpAddress{};
  }
  return port.interface == nullptr || !port.interface->running ||
         !has_routable_address(*port.interface);
}

}  // namespace

std::vector<NicChoice> select_nics(const Inventory& inventory, const wire::Plan& plan,
                                   const SelectionOptions& options) {
  std::vector<Wanted> ports;
  std::vector<NicChoice> choices;
  const auto add = [&](const Wanted& port, NicChoice choice) {
    choice.aliases = aliases_of(port, inventory, choice);
    ports.push_back(port);
    choices.push_back(std::move(choice));
  };
  const bool guessing = plan.discovering() && options.only.empty();
  const bool sparing = guessing && can_spare_management(inventory, plan, options);
  const auto is_spared = [&](const Wanted& port) {
    return sparing && is_management(inventory, port);
  };
  for (const wire::Plan::Port& planned : plan.ports()) {
    const Wanted port =
        locate(inventory, options.mode, {planned.name(), IpAddress::from_bytes(planned.address())});
    if (!is_spared(port)) add(port, choose(port, inventory, options));
  }
  for (const Wanted& port :
       guessing ? fabric_candidates(inventory, options) : find_matching_ports(inventory, options)) {
    const auto same = [&](const Wanted& other) {
      return port.rdma != nullptr ? other.rdma == port.rdma : other.interface == port.interface;
    };
    if (is_spared(port) || find_one(ports, same) != nullptr || printable(port.name) != port.name)
      continue;
    NicChoice choice = choose(port, inventory, options);
    if (!plan.discovering() || !is_unused(port, choice)) add(port, std::move(choice));
  }
  return choices;
}

}  // namespace fabricscope::agent
