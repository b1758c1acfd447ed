#pragma once

#include <array>
#include <map>
#include <vector>

#include "common/base/result.h"
#include "proto/circuits.pb.h"

namespace fabricscope::circuits {

// Pods of leaves and spines. A circuit joins a spine to the one of the same number in another pod.
struct PodShape {
  static constexpr uint32_t kMostPods = 512;
  static constexpr uint32_t kMostLeaves = 4096;
  static constexpr uint32_t kMostSpines = 128;
  static constexpr uint32_t kMostLinks = 512;
  static constexpr uint32_t kMostUplinksInAll = 1 << 20;

  uint32_t pods = 0;
  uint32_t leaves_per_pod = 0;
  uint32_t spines = 0;  // of a pod
  uint32_t links = 0;   // between a leaf and a spine

  uint32_t leaves() const { return pods * leaves_per_pod; }
  uint32_t pod_of(uint32_t leaf) const { return leaf / leaves_per_pod; }
  uint32_t uplinks() const { return spines * links; }
  // A spine has as many ports for circuits as it has links to leaves.
  uint32_t circuit_ports() const { return leaves_per_pod * links; }
  bool operator==(const PodShape&) const = default;
};

// In whole links, the same both ways.
struct LeafDemand {
  uint32_t a = 0;  // the lower
  uint32_t b = 0;
  uint32_t links = 0;
};

struct Demand {
  PodShape shape;
  std::vector<LeafDemand> pairs;  // each once, and none with 0 links
};

struct Bundle {
  uint32_t pod_a = 0;  // the lower
  uint32_t pod_b = 0;
  uint32_t spine = 0;

  auto operator<=>(const Bundle&) const = default;
};

// How many circuits each bundle has; none has 0.
using Wiring = std::map<Bundle, uint32_t>;

// How many links of an earlier plan each spine carried, by the two leaves and the spine.
using Steering = std::map<std::array<uint32_t, 3>, uint32_t>;

uint32_t circuits_in(const Wiring& wiring, const Bundle& bundle);
// By pod, and then by spine.
std::vector<uint32_t> ports_in_use(const PodShape& shape, const Wiring& wiring);

api::HashedLoad hashed_load(const Demand& demand, const Wiring& wiring);

}  // namespace fabricscope::circuits
