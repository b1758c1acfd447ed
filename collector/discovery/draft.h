#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope::collector {

// A topology that is being corrected and completed. It begins as its base, with the same ids, and
// no id changes until it is finished.
class Draft {
 public:
  // `base` is the file, or if it is `discovered`, the devices that are known by name.
  explicit Draft(const Topology& base);

  const Topology& base() const { return base_; }
  bool has_file() const { return !base_.discovered(); }

  const std::vector<Device>& devices() const { return devices_; }
  const Device& device(DeviceId id) const { return devices_[index(id)]; }
  // With those of cables that have been removed.
  uint32_t port_count() const { return static_cast<uint32_t>(ports_.size()); }
  Port& port(PortId id) { return ports_[index(id)]; }
  const Port& port(PortId id) const { return ports_[index(id)]; }
  DeviceId owner(PortId id) const { return port(id).device; }
  DeviceId neighbour(PortId id) const { return owner(far_end(id)); }
  bool is_nic(PortId id) const { return device(owner(id)).is_host; }
  bool is_trunk(PortId id) const { return !is_nic(id) && !is_nic(far_end(id)); }
  bool exists(PortId id) const { return !cables_[index(id) / 2].removed; }
  // A device has seen it, so that weaker evidence does not move it.
  bool is_settled(PortId id) const { return exists(id) && cables_[index(id) / 2].settled; }

  // The switches that it has a cable to.
  std::set<DeviceId> neighbours(DeviceId device) const;
  std::optional<DeviceId> find_device(const std::string& name) const;
  std::optional<PortId> find_port(DeviceId device, std::string_view name) const;
  // "gpu-01:eth0"
  std::optional<PortId> find_nic(const std::string& name) const;
  // `name`, or with a number after it if the device has such a port.
  std::string free_port_name(DeviceId device, const std::string& name) const;

  // A name that is taken gets a number after it.
  DeviceId add_device(const std::string& name, bool is_host, Standing standing = Standing::kNamed);
  // Requires ports that have no cable. Returns `a`.
  PortId add_cable(Port a, Port b, Witness witness);
  // The same for any ports. The cables that they have are displaced, and a port of the file keeps
  // its address and its segment. One circuit in place of another displaces nothing.
  PortId rewire(Port a, Port b, Witness witness);
  void remove_cable(PortId port);
  void settle(PortId port) { cables_[index(port) / 2].settled = true; }
  // A device says now that both its ends are where the file has them.
  void confirm(PortId port) { cables_[index(port) / 2].confirmed = true; }
  // For the first cables of the finished topology, which are the file's.
  std::vector<bool> confirmed() const;

  // Leaves out the devices that are left with no cable, unless the file gives them none or one that
  // is displaced.
  Topology finish() &&;

 private:
  struct Cable {
    Witness witness = Witness::kFile;
    std::optional<double> speed_gbps;
    bool settled = false;
    bool confirmed = false;
    bool removed = false;
    bool displaced = false;
  };

  std::vector<DeviceId> devices_in_order() const;
  // `ids` has each device's new id.
  std::vector<PortId> cables_in_order(const std::vector<DeviceId>& ids) const;

  const Topology& base_;
  std::vector<Device> devices_;
  std::vector<Port> ports_;
  std::vector<Cable> cables_;
  std::unordered_map<std::string, DeviceId> added_devices_;
};

}  // namespace fabricscope::collector
