#pragma once

#include <array>
#include <string_view>

#include "common/fabric/topology.h"

namespace fabricscope::sim {

enum class Shape : uint8_t {
  kTwoTier,        // all of a host's NICs go to one leaf
  kThreeTier,      // rail-wired leaves in pods, joined by cores
  kRailOptimized,  // NIC r of each host goes to a leaf of rail r, and spines join the rails
  kRailOnly,       // nothing joins the rails; up to 128 hosts, a rail is one switch
  kDualTor,        // a host's NICs alternate between a pair of leaves
  kMultiPlane,     // four separate two-tier fabrics
};

inline constexpr std::array kShapes = {Shape::kTwoTier,  Shape::kThreeTier, Shape::kRailOptimized,
                                       Shape::kRailOnly, Shape::kDualTor,   Shape::kMultiPlane};

std::string_view name_of(Shape shape);

// A non-blocking fabric. Hosts are gpu-01 and up, with eth0 and up. Switches are leaf-0, spine-0
// and core-0 and up, with swp1 and up: first the ports that lead down, then those that lead up.
struct Fabric {
  Shape shape = Shape::kRailOptimized;
  uint32_t nics = 64;
  // Between a leaf and a spine. Cores get as many as fill their ports.
  uint32_t cables = 1;
  uint32_t nics_per_host = 8;
  // Ports of a switch; 0 for the least power of two that will do.
  uint32_t radix = 0;
};

// Every port has an address. Throws for sizes that do not divide.
Topology build(const Fabric& fabric);

}  // namespace fabricscope::sim
