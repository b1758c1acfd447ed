#pragma once

#include <string>
#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope::page {

// What drawing and searching need of a topology, worked out once for each version of it.
class Atlas {
 public:
  static constexpr uint32_t kNone = ~0U;
  // Switches that are still further from the hosts share this tier.
  static constexpr uint32_t kHighestTier = 5;

  struct Spot {
    uint32_t tier = 0;
    uint32_t plane = kNone;  // switches that cables join
    uint32_t pod = kNone;    // the same without the top tier, where there are three or more

    // Equal for devices of one tier that are drawn together.
    std::pair<uint32_t, uint32_t> block() const { return {plane, pod}; }
  };

  explicit Atlas(const Topology& topology);

  const Spot& spot(DeviceId device) const { return spots_[index(device)]; }
  // The devices of each tier, by plane and pod. The hosts are first.
  const std::vector<std::vector<DeviceId>>& tiers() const { return tiers_; }
  // These two are in lower case.
  const std::string& folded_name(DeviceId device) const { return folded_names_[index(device)]; }
  const std::vector<std::pair<std::string, PortId>>& labels() const { return labels_; }

 private:
  void number_parts(const Topology& topology, uint32_t highest, uint32_t Spot::*part);

  std::vector<Spot> spots_;
  std::vector<std::vector<DeviceId>> tiers_;
  std::vector<std::string> folded_names_;
  std::vector<std::pair<std::string, PortId>> labels_;
};

std::string fold_case(std::string_view text);
// As the API has it; empty for a host.
const char* standing_of(const Device& device);

}  // namespace fabricscope::page
