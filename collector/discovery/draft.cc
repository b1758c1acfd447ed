#include "collector/discovery/draft.h"

#include <algorithm>

#include <fmt/core.h>

#include "collector/discovery/nic_book.h"

namespace fabricscope::collector {
namespace {

template <class IsTaken>
std::string first_free(const std::string& name, IsTaken is_taken) {
  std::string free = name;
  for (int number = 2; is_taken(free); ++number) free = fmt::format("{}#{}", name, number);
  return free;
}

}  // namespace

Draft::Draft(const Topology& base) : base_(base), devices_(base.devices()) {
  ports_.reserve(base.link_count());
  for (uint32_t id = 0; id < base.link_count(); ++id) {
    ports_.push_back(base.port(PortId{id}));
    if (id % 2 == 0) cables_.push_back({.speed_gbps = base.speed_gbps(PortId{id})});
  }
}

std::set<DeviceId> Draft::neighbours(DeviceId device) const {
  std::set<DeviceId> switches;
  for (const PortId id : devices_[index(device)].ports) {
    if (!is_nic(far_end(id))) switches.insert(neighbour(id));
  }
  return switches;
}

std::optional<DeviceId> Draft::find_device(const std::string& name) const {
  const auto added = added_devices_.find(name);
  return added == added_devices_.end() ? base_.find_device(name) : added->second;
}

std::optional<PortId> Draft::find_port(DeviceId device, std::string_view name) const {
  for (const PortId id : devices_[index(device)].ports) {
    if (port(id).name == name) return id;
  }
  return std::nullopt;
}

std::optional<PortId> Draft::find_nic(const std::string& name) const {
  const auto host = base_.find_host(host_of(name));
  return host ? find_port(*host, port_of(name)) : std::nullopt;
}

std::string Draft::free_port_name(DeviceId device, const std::string& name) const {
  return first_free(name, [&](const std::string& it) { return find_port(device, it).has_value(); });
}

DeviceId Draft::add_device(const std::string& name, bool is_host, Standing standing) {
  const DeviceId id{static_cast<uint32_t>(devices_.size())};
  devices_.push_back(
      {.name = first_free(name, [&](const std::string& it) { return find_device(it).has_value(); }),
       .is_host = is_host,
       .standing = standing});
  added_devices_.emplace(devices_.back().name, id);
  return id;
}

PortId Draft::add_cable(Port a, Port b, Witness witness) {
  const PortId first{port_count()};
  for (Port* end : {&a, &b}) {
    devices_[index(end->device)].ports.push_back(PortId{port_count()});
    ports_.push_back(std::move(*end));
  }
  cables_.push_back({witness});
  return first;
}

void Draft::remove_cable(PortId port) {
  cables_[index(port) / 2].removed = true;
  for (const PortId end : {port, far_end(port)}) std::erase(devices_[index(owner(end))].ports, end);
}

PortId Draft::rewire(Port a, Port b, Witness witness) {
  const auto planned_as = [&](const Port& end) {
    return index(end.device) < base_.devices().size() ? base_.find_port(end.device, end.name)
                                                      : std::nullopt;
  };
  // The file has only the ports that a circuit uses today.
  const auto may_be_optical = [&](const Port& end) {
    const auto planned = planned_as(end);
    if (planned) return base_.is_circuit(*planned);
    return std::ranges::none_of(device(end.device).ports,
                                [&](PortId it) { return is_nic(far_end(it)); }) &&
           !device(end.device).is_host;
  };
  const bool is_circuit =
      (planned_as(a) || planned_as(b)) && may_be_optical(a) && may_be_optical(b);
  std::optional<double> speed_gbps;
  for (Port* end : {&a, &b}) {
    if (const auto taken = find_port(end->device, end->name)) {
      if (!end->address) *end = port(*taken);
      cables_[index(*taken) / 2].displaced = !is_circuit && number(*taken) < base_.link_count();
      remove_cable(*taken);
    }
    const auto planned = planned_as(*end);
    if (planned && !end->address) *end = port(*planned);
    end->optical = is_circuit;
    if (!planned) continue;
    end->segment = base_.port(*planned).segment;
    const auto planned_gbps = base_.speed_gbps(*planned);
    if (planned_gbps) speed_gbps = std::min(speed_gbps.value_or(*planned_gbps), *planned_gbps);
  }
  const PortId added = add_cable(std::move(a), std::move(b), witness);
  cables_.back().speed_gbps = speed_gbps;
  settle(added);
  return added;
}

std::vector<bool> Draft::confirmed() const {
  std::vector<bool> all;
  for (size_t cable = 0; cable < base_.link_count() / 2; ++cable) {
    if (!cables_[cable].removed) all.push_back(cables_[cable].confirmed);
  }
  return all;
}

// The file's come first, as it has them. The rest are in an order that does not depend on when they
// were seen, or the same cables would make another version.
std::vector<DeviceId> Draft::devices_in_order() const {
  std::vector<bool> wanted(devices_.size());
  for (uint32_t id = 0; id < base_.link_count(); ++id) {
    if (cables_[id / 2].displaced) wanted[index(owner(PortId{id}))] = true;
  }
  const size_t filed = has_file() ? base_.devices().size() : 0;
  std::vector<DeviceId> order;
  for (uint32_t at = 0; at < devices_.size(); ++at) {
    if (wanted[at] || !devices_[at].ports.empty() ||
        (at < filed && base_.devices()[at].ports.empty()))
      order.push_back(DeviceId{at});
  }
  std::sort(std::partition_point(order.begin(), order.end(),
                                 [&](DeviceId it) { return index(it) < filed; }),
            order.end(), [&](DeviceId a, DeviceId b) {
              return std::forward_as_tuple(!device(a).is_host, device(a).name) <
                     std::forward_as_tuple(!device(b).is_host, device(b).name);
            });
  return order;
}

// A path is found by going through a switch's ports, and a group may have thousands of NICs, so
// trunks go before those.
std::vector<PortId> Draft::cables_in_order(const std::vector<DeviceId>& ids) const {
  std::vector<PortId> order;
  order.reserve(cables_.size());
  for (uint32_t id = 0; id < port_count(); id += 2) order.push_back(PortId{id});
  const auto rank = [&](PortId it) {
    return std::tuple<bool, DeviceId, const std::string&>(!is_trunk(it), ids[index(owner(it))],
                                                          port(it).name);
  };
  std::sort(order.begin() + base_.link_count() / 2, order.end(),
            [&](PortId a, PortId b) { return rank(a) < rank(b); });
  return order;
}

Topology Draft::finish() && {
  Topology topology;
  if (!has_file()) topology.mark_discovered();
  topology.set_segment_block(base_.segment_block());
  std::vector<DeviceId> ids(devices_.size());
  for (const DeviceId id : devices_in_order()) {
    const Device& it = device(id);
    ids[index(id)] = topology.add_device(it.name, it.is_host, it.location, it.standing, it.segment);
  }
  const auto renumbered = [&](Port port) {
    port.device = ids[index(port.device)];
    return port;
  };
  for (const PortId a : cables_in_order(ids)) {
    const Cable& cable = cables_[index(a) / 2];
    std::string label(number(a) < base_.link_count() ? base_.label(a) : "");
    if (cable.displaced) {
      topology.add_displaced(
          {renumbered(base_.port(a)), renumbered(base_.port(far_end(a))), std::move(label)});
    } else if (!cable.removed) {
      topology.add_cable(renumbered(port(a)), renumbered(port(far_end(a))), cable.speed_gbps,
                         std::move(label), cable.witness);
    }
  }
  return topology;
}

}  // namespace fabricscope::collector
