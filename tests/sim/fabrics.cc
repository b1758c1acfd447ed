#include "tests/sim/fabrics.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

namespace fabricscope::sim {
namespace {

constexpr uint32_t kLargestSwitch = 128;
constexpr double kSpeedGbps = 400;

class FabricBuilder {
 public:
  explicit FabricBuilder(const Fabric& fabric) : fabric_(fabric) {
    const Shape shape = fabric.shape;
    if (shape == Shape::kTwoTier) rails_ = 1;
    if (shape == Shape::kDualTor) rails_ = 2;
    if (shape == Shape::kMultiPlane) rails_ = std::min(4U, rails_);
    if (shape == Shape::kMultiPlane || shape == Shape::kRailOnly) planes_ = rails_;
    if (rails_ == 0 || fabric.nics == 0 || fabric.nics % fabric.nics_per_host != 0 ||
        fabric.nics_per_host % rails_ != 0) {
      throw std::invalid_argument("the NICs do not divide into hosts and rails");
    }
    down_ = fabric.radix != 0 ? fabric.radix / 2 : least_down_ports();
    if (down_ == 0 || fabric.cables == 0 || down_ % fabric.cables != 0) {
      throw std::invalid_argument("a leaf's uplinks do not divide into parallel cables");
    }
  }

  Topology build() && {
    const std::vector<DeviceId> leaves = wire_hosts();
    for (uint32_t plane = 0; plane < planes_; ++plane) {
      std::vector<DeviceId> own;
      for (size_t leaf = plane; leaf < leaves.size(); leaf += planes_) own.push_back(leaves[leaf]);
      if (fabric_.shape == Shape::kThreeTier) {
        wire_pods(own);
      } else if (own.size() > 1) {
        add_tier("spine", spines_, own, fabric_.cables);
      }
    }
    return std::move(topology_);
  }

 private:
  uint32_t least_down_ports() const {
    const uint64_t nics = fabric_.nics / planes_;
    if (fabric_.shape == Shape::kRailOnly && nics <= kLargestSwitch) {
      return static_cast<uint32_t>(nics);
    }
    // With one host to a leaf, nothing could tell the two apart.
    uint64_t down = std::max(4U, 2 * fabric_.nics_per_host / rails_);
    const auto capacity = [&] {
      return 2 * down * down * (fabric_.shape == Shape::kThreeTier ? down : 1) / fabric_.cables;
    };
    while (capacity() < nics) down *= 2;
    return static_cast<uint32_t>(down);
  }

  Port next_port(DeviceId device, uint32_t address) const {
    const Device& owner = topology_.device(device);
    const size_t used = owner.ports.size();
    const std::string octets{10, static_cast<char>(address >> 16), static_cast<char>(address >> 8),
                             static_cast<char>(address)};
    return {device, owner.is_host ? fmt::format("eth{}", used) : fmt::format("swp{}", used + 1),
            IpAddress::from_bytes(octets)};
  }

  void join(DeviceId lower, DeviceId upper) {
    const uint32_t address = topology_.link_count();
    topology_.add_cable(next_port(lower, address), next_port(upper, address + 1), kSpeedGbps);
  }

  DeviceId add_switch(const char* tier, uint32_t& count) {
    return topology_.add_device(fmt::format("{}-{}", tier, count++), false);
  }

  // Returns the leaves, with the rails in turn.
  std::vector<DeviceId> wire_hosts() {
    const uint32_t hosts = fabric_.nics / fabric_.nics_per_host;
    for (uint32_t host = 1; host <= hosts; ++host) {
      topology_.add_device(fmt::format("gpu-{:02}", host), true);
    }
    std::vector<DeviceId> leaves((fabric_.nics / rails_ + down_ - 1) / down_ * rails_);
    uint32_t count = 0;
    for (DeviceId& leaf : leaves) leaf = add_switch("leaf", count);
    for (uint32_t nic = 0; nic < fabric_.nics; ++nic) {
      join(DeviceId{nic / fabric_.nics_per_host},
           leaves[nic / rails_ / down_ * rails_ + nic % rails_]);
    }
    return leaves;
  }

  std::vector<DeviceId> add_tier(const char* tier, uint32_t& count,
                                 const std::vector<DeviceId>& below, uint32_t cables) {
    std::vector<DeviceId> above(down_ / cables);
    for (DeviceId& device : above) device = add_switch(tier, count);
    for (const DeviceId lower : below) {
      for (const DeviceId upper : above) {
        for (uint32_t cable = 0; cable < cables; ++cable) join(lower, upper);
      }
    }
    return above;
  }

  void wire_pods(const std::vector<DeviceId>& leaves) {
    const uint32_t leaves_per_pod = down_ / fabric_.cables;
    if (leaves.size() % leaves_per_pod != 0 || leaves.size() == leaves_per_pod) {
      throw std::invalid_argument("the leaves do not divide into two or more pods");
    }
    // The spines at one position of every pod share a group of cores.
    std::vector<std::vector<DeviceId>> groups(leaves_per_pod);
    for (auto pod = leaves.begin(); pod != leaves.end(); pod += leaves_per_pod) {
      const auto spines = add_tier("spine", spines_, {pod, pod + leaves_per_pod}, fabric_.cables);
      for (size_t at = 0; at < spines.size(); ++at) groups[at].push_back(spines[at]);
    }
    const auto pods = static_cast<uint32_t>(groups.front().size());
    uint32_t cables = std::max(1U, std::min(2 * down_ / pods, down_ / 2));
    while (down_ % cables != 0) --cables;
    for (const auto& group : groups) add_tier("core", cores_, group, cables);
  }

  Fabric fabric_;
  uint32_t rails_ = fabric_.nics_per_host;
  uint32_t planes_ = 1;
  uint32_t down_;
  uint32_t spines_ = 0;
  uint32_t cores_ = 0;
  Topology topology_;
};

}  // namespace

std::string_view name_of(Shape shape) {
  constexpr std::array kNames = {"two-tier",  "three-tier", "rail-optimized",
                                 "rail-only", "dual-tor",   "multi-plane"};
  return kNames.at(index(shape));
}

Topology build(const Fabric& fabric) { return FabricBuilder(fabric).build(); }

}  // namespace fabricscope::sim
