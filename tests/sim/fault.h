#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/fabric/topology.h"

namespace fabricscope::sim {

// A component of the fabric.
struct Place {
  enum class Type : uint8_t { kLink, kCable, kNic, kSwitch, kHost };

  Type type = Type::kLink;
  uint32_t id = 0;  // of a link, of a NIC's port, or of a device

  static Place link(LinkId link) { return {Type::kLink, number(link)}; }
  static Place cable(LinkId link) { return {Type::kCable, number(link) & ~1U}; }
  static Place nic(PortId port) { return {Type::kNic, number(port)}; }
  static Place device(const Topology& topology, DeviceId device) {
    return {topology.device(device).is_host ? Type::kHost : Type::kSwitch, number(device)};
  }

  bool is_device() const { return type == Type::kSwitch || type == Type::kHost; }
  // As incidents name it.
  std::string name(const Topology& topology) const;
  // Where it can lose packets. For a switch those are the links into it, so that a packet that
  // passes through is at risk once.
  std::vector<LinkId> links(const Topology& topology) const;
  bool operator==(const Place&) const = default;
};

enum class FaultKind : uint8_t {
  kLoss,      // anywhere
  kDown,      // a cable or a switch, which routing then avoids; or a host that crashes
  kFlap,      // a cable is down for 3 to 20 s, up for 15 to 60 s, and so on
  kLatency,   // a link or a cable
  kStalls,    // a host stalls for 1 to 5 s, every 10 to 40 s
  kSmallMtu,  // a NIC registers a payload of 1,024 bytes, or a link drops all that are larger
  kBadGid,    // a NIC cannot be opened
  kNoRoute,   // a NIC's sends are refused
};

struct Fault {
  FaultKind kind = FaultKind::kLoss;
  Place at;

  // For kLoss: the long-run share lost of the packets that meet all of the next three.
  double loss = 1;
  uint32_t larger_than = 0;  // payload bytes
  std::optional<uint8_t> traffic_class;
  double tuple_share = 1;
  // Makes the loss a Gilbert-Elliott process: it all falls in bad spells of this mean length.
  Duration clump{};

  // For kLatency.
  Duration delay{};

  // From when it is injected.
  Duration after{};
  std::optional<Duration> lasting;
};

// "1% loss on leaf-0:swp9->spine-0:swp1, of packets over 1024 bytes"
std::string describe(const Topology& topology, const Fault& fault);

// The one incident that a fault should raise.
struct Verdict {
  std::vector<std::string> kinds;          // any of these at the end
  std::vector<std::string> opening_kinds;  // or of these until then
  std::string suspect;                     // the first
  std::optional<std::string> also_listed;
};

Verdict expected_verdict(const Topology& topology, const Fault& fault);

}  // namespace fabricscope::sim
