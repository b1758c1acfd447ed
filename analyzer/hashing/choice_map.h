#pragma once

#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope::analyzer {

// The choices that a leg meets, whatever its destination: among a switch's links up, or among its
// links to one leaf or to switches that serve the same ones below.
class ChoiceMap {
 public:
  struct Choice {
    DeviceId at{};
    std::vector<LinkId> links;  // two or more
    uint32_t tier = 0;
    bool is_up = false;
    bool has_one_neighbour = false;

    // Rises along any shortest path.
    uint32_t stage() const { return is_up ? tier : ~tier; }
  };
  // The choices of a few switches that serve the same ones below, as the spines of a pod do, or
  // that are of the top tier.
  using Pool = std::vector<const Choice*>;

  explicit ChoiceMap(const Topology& topology);
  ChoiceMap(const ChoiceMap&) = delete;
  ChoiceMap& operator=(const ChoiceMap&) = delete;

  // Null for a link that is the only way.
  const Choice* choice_of(LinkId link) const {
    return numbers_[index(link)] == kNoChoice ? nullptr : &choices_[numbers_[index(link)]];
  }
  // Without the choices of leaves, which follow no other.
  const std::vector<Pool>& pools() const { return pools_; }

 private:
  static constexpr uint32_t kNoChoice = ~0U;

  std::vector<Choice> choices_;
  std::vector<uint32_t> numbers_;  // by link
  std::vector<Pool> pools_;
};

}  // namespace fabricscope::analyzer
