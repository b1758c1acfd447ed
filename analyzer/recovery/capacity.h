#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/fabric/tiers.h"

namespace fabricscope::recovery {

// What is left of a fabric, and what it could not spare.
class Capacity {
 public:
  explicit Capacity(const Topology& topology);

  // The cable of this link cannot be counted on.
  void lose(LinkId link) { lost_[index(link) / 2] = true; }
  // A cable between the two is out of service, and discovery has dropped it from the topology.
  void miss(DeviceId one, DeviceId other);

  // Each says what would go wrong without `cables`, whether or not they are lost already.
  // `leaving` is a switch that they all belong to. Unless it is a leaf, it needs no uplinks.
  std::optional<std::string> too_few_uplinks(std::span<const LinkId> cables, double least_share,
                                             std::optional<DeviceId> leaving) const;
  std::optional<std::string> cut_off(std::span<const LinkId> cables) const;

 private:
  using Lost = std::vector<bool>;  // by cable

  Lost with(std::span<const LinkId> cables, bool lost) const;
  bool leads_up(PortId port) const;
  std::optional<std::string> too_few_uplinks(DeviceId device, const Lost& lost,
                                             double least_share) const;
  std::optional<std::pair<DeviceId, DeviceId>> parted_by_cables(const Lost& before,
                                                                const Lost& after) const;
  std::optional<std::pair<DeviceId, DeviceId>> parted_by_tiers(const Lost& before,
                                                               const Lost& after) const;

  const Topology& topology_;
  Tiers tiers_;
  Lost lost_;
  std::map<DeviceId, uint32_t> missing_uplinks_;
  std::vector<DeviceId> switches_;  // the top tier first
};

}  // namespace fabricscope::recovery
