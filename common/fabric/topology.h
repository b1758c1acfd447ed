#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/base/ip_address.h"
#include "common/base/result.h"
#include "common/fabric/ids.h"

namespace fabricscope {

namespace wire {
class Topology;
}

// Where a technician finds a device. Each is free text, and empty if it is not known.
struct Location {
  std::string rack;
  std::string position;

  bool operator==(const Location&) const = default;
};

// How well a switch is known. The values are those of the topology's message.
enum class Standing : uint8_t {
  kNamed,
  kTraced,  // known only by the addresses that answer traces, and named after one
  kGroup,   // stands for whatever joins some NICs that are near each other
  kUnseen,  // stands for the switches between others that answer no trace
};

// What a cable is known from. The values are those of the topology's message.
enum class Witness : uint8_t { kFile, kLldp, kInfiniband, kTraces };

// An SRv6 micro-segment. 0 ends a path, and so stands for none.
using Segment = uint16_t;

struct Device {
  std::string name;
  bool is_host = false;
  std::vector<PortId> ports;
  Location location;
  Standing standing = Standing::kNamed;
  Segment segment = 0;

  // No one piece of hardware, and its cables are no cables.
  bool is_stand_in() const { return standing >= Standing::kGroup; }
  bool operator==(const Device&) const = default;
};

struct Port {
  DeviceId device{};
  std::string name;
  std::optional<IpAddress> address;
  bool loose = false;    // the address is its switch's, but may be that of another port
  bool optical = false;  // it leads to an optical circuit switch
  Segment segment = 0;

  bool operator==(const Port&) const = default;
};

// A cable of the topology file that has a port which is seen to lead elsewhere.
struct DisplacedCable {
  Port a;
  Port b;
  std::string label;

  bool operator==(const DisplacedCable&) const = default;
};

// Devices and the cables between them, with the names that operators see.
class Topology {
 public:
  static constexpr size_t kSegmentBlockBytes = 4;

  static Result<Topology> from_message(const wire::Topology& message);
  wire::Topology to_message() const;
  // The same once it has been serialized, at a quarter of the memory. Until then its cables can
  // only be counted, by `count_cables`.
  wire::Topology to_sealed_message() const;
  // A digest of the message's content.
  uint64_t version() const;
  bool operator==(const Topology&) const = default;

  // The caller sees to it that device names, and port names within a device, are unique.
  DeviceId add_device(std::string name, bool is_host, Location location = {},
                      Standing standing = Standing::kNamed, Segment segment = 0);
  // Returns the link from `a` to `b`. A port with no name goes by "?1", "?2" and so on.
  LinkId add_cable(Port a, Port b, std::optional<double> speed_gbps = std::nullopt,
                   std::string label = "", Witness witness = Witness::kFile);
  void add_displaced(DisplacedCable cable) { displaced_.push_back(std::move(cable)); }
  void mark_discovered() { discovered_ = true; }
  void set_segment_block(std::optional<IpAddress> block) { segment_block_ = block; }

  // There is no topology file behind it.
  bool discovered() const { return discovered_; }
  const std::vector<DisplacedCable>& displaced() const { return displaced_; }
  // What every SRv6 path begins with. Nothing for a fabric that does not route by segments.
  const std::optional<IpAddress>& segment_block() const { return segment_block_; }
  // Whether the port's cable is an optical circuit, which may be set to lead elsewhere.
  bool is_circuit(PortId id) const { return port(id).optical || port(far_end(id)).optical; }
  bool has_circuits() const { return has_circuits_; }
  Witness witness(PortId id) const { return witnesses_[index(id) / 2]; }

  const std::vector<Device>& devices() const { return devices_; }
  const Device& device(DeviceId id) const { return devices_[index(id)]; }
  const Port& port(PortId id) const { return ports_[index(id)]; }
  const std::vector<PortId>& nics() const { return nics_; }
  uint32_t host_count() const { return static_cast<uint32_t>(hosts_by_short_name_.size()); }
  uint32_t link_count() const { return static_cast<uint32_t>(ports_.size()); }

  DeviceId owner(PortId id) const { return owners_[index(id)]; }
  DeviceId from_device(LinkId link) const { return owner(from_port(link)); }
  DeviceId to_device(LinkId link) const { return owner(to_port(link)); }
  bool is_nic(PortId id) const { return device(owner(id)).is_host; }
  std::optional<double> speed_gbps(PortId id) const { return speeds_gbps_[index(id) / 2]; }

  // What is written on the cable; empty if that is not known.
  std::string_view label(PortId id) const;
  bool has_name(PortId id) const;

  std::optional<DeviceId> find_device(std::string_view name) const;
  // As find_device, but "gpu-01.example.com" and "GPU-01" match when that leaves no doubt.
  std::optional<DeviceId> find_host(std::string_view name) const;
  // The same among hosts and switches alike.
  std::optional<DeviceId> match_device(std::string_view name) const;
  // As find_host, with a message for the user who typed the name.
  Result<DeviceId> host_named(std::string_view name) const;
  // The topology's spelling of a host's name, or `name` itself for a host that it lacks.
  std::string host_name(std::string_view name) const;
  std::optional<PortId> find_port(DeviceId device, std::string_view name) const;
  // As find_port, but "Eth1/1" and "Ethernet1/1" match when that leaves no doubt.
  std::optional<PortId> match_port(DeviceId device, std::string_view name) const;
  // The inverse of `port_name`.
  std::optional<PortId> find_port(std::string_view full_name) const;
  // "leaf-0:swp49", with a message for the user who typed it.
  Result<PortId> port_named(std::string_view name) const;
  // The first port with this address.
  std::optional<PortId> find_address(const IpAddress& address) const;
  // True when the port's address is loose, or on several ports of its switch as with a routed VLAN.
  bool shares_address(PortId id) const { return shares_address_[index(id)]; }

  // "4 hosts, 6 switches, 8 NICs and 24 cables"
  std::string summary() const;
  std::string port_name(PortId id) const;    // leaf-0:swp49
  std::string link_name(LinkId link) const;  // leaf-0:swp49->spine-1:swp1
  // leaf-0:swp49<->spine-1:swp1, the same for both directions.
  std::string cable_name(LinkId link) const;

 private:
  using ByShortName = std::multimap<std::string, DeviceId, std::less<>>;
  struct NameHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::optional<DeviceId> match_among(const ByShortName& devices, std::string_view name) const;

  std::vector<Device> devices_;
  std::vector<Port> ports_;
  std::vector<DeviceId> owners_;  // by port; apart from the rest, so that it stays in the cache
  std::vector<std::optional<double>> speeds_gbps_;
  std::unordered_map<size_t, std::string> labels_;  // by cable
  std::vector<Witness> witnesses_;                  // by cable
  std::vector<DisplacedCable> displaced_;
  bool discovered_ = false;
  bool has_circuits_ = false;
  std::optional<IpAddress> segment_block_;
  std::vector<PortId> nics_;
  std::unordered_map<std::string, DeviceId, NameHash, std::equal_to<>> by_name_;
  ByShortName hosts_by_short_name_;
  ByShortName switches_by_short_name_;
  std::map<IpAddress, PortId> by_address_;
  std::vector<bool> shares_address_;  // by port
};

// As people count: leaf-2 before leaf-10.
void sort_by_name(const Topology& topology, std::vector<DeviceId>& devices);

int count_cables(const wire::Topology& message);

// The same for all the ways in which people and switches write one port's name.
std::string port_key(std::string_view name);

// As people see it: 16 hexadecimal digits.
std::string topology_version_text(uint64_t version);

// Why `name` cannot name a device, or a port; nothing when it can.
std::optional<std::string> device_name_problem(std::string_view name);
std::optional<std::string> port_name_problem(std::string_view name);
// The same for a rack, a position or a label.
std::optional<std::string> free_text_problem(std::string_view text);

}  // namespace fabricscope
