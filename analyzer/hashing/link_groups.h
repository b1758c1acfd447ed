#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope::analyzer {

// The links among which a switch chooses for some destinations.
struct LinkGroup {
  std::vector<LinkId> links;           // two or more, in the order of the switch's ports
  std::vector<DeviceId> destinations;  // switches that have NICs, in order

  bool leads_to(DeviceId leaf) const;
};

// Every switch's next hops on the shortest ways between NICs. It keeps a few bits for each pair of
// a switch and a leaf, and none of the tables of Routes. The topology must outlive it.
class LinkGroups {
 public:
  // No way crosses a link that is `out_of_use`, but it is listed in the groups that would use it.
  explicit LinkGroups(const Topology& topology, std::span<const LinkId> out_of_use = {});

  // No two have a destination in common, but they may share links. A host has none.
  std::vector<LinkGroup> of(DeviceId device) const;

 private:
  // Sets of leaves, a bit for each, one after another.
  using Sets = std::vector<uint64_t>;

  std::span<uint64_t> row(Sets& sets, size_t at) const { return {&sets[at * words_], words_}; }
  std::span<const uint64_t> row(const Sets& sets, size_t at) const {
    return {&sets[at * words_], words_};
  }
  void measure_distances();
  void follow_traffic();
  // The leaves for which traffic comes to `from`, and to which `to` is a link nearer.
  void find_onward(uint32_t from, uint32_t to, std::span<uint64_t> leaves) const;

  const Topology& topology_;
  std::vector<uint32_t> numbers_;  // by device: among the switches, of which leaves come first
  std::vector<DeviceId> leaves_;
  std::vector<std::vector<uint32_t>> neighbours_;  // by switch, over links that are in use
  size_t words_ = 0;                               // in a set
  std::vector<Sets> rings_;                        // by distance and switch: the leaves so far off
  Sets carried_;                                   // by switch: the leaves whose traffic it sees
};

}  // namespace fabricscope::analyzer
