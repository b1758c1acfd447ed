#pragma once

#include <set>
#include <span>

#include "analyzer/page/atlas.h"
#include "proto/page.pb.h"

namespace fabricscope::page {

// Decides which devices are drawn by themselves, and gathers the rest of each tier into a few
// groups.
class Drawing {
 public:
  // A tier of no more than this is drawn whole, and none has more nodes.
  static constexpr size_t kWidest = 12;

  // `most_single` is for each wider tier. The more of those, the fewer groups.
  Drawing(const Topology& topology, const Atlas& atlas, size_t most_single);

  // Draws all of them by themselves or, if there is no room, none.
  bool single_out(std::span<const DeviceId> devices);
  // Keeps the rest of its pod or plane apart from the others; for a host, that of its leaves.
  void open_around(DeviceId device);
  bool is_single(DeviceId device) const;

  // Adds the nodes and edges. Returns each device's node.
  std::vector<uint32_t> draw(api::FabricMap& map) const;

 private:
  using Block = std::pair<uint32_t, uint32_t>;

  std::vector<std::vector<DeviceId>> gather(uint32_t tier) const;
  api::MapNode describe(const std::vector<DeviceId>& members) const;
  void add_edges(const std::vector<uint32_t>& nodes, api::FabricMap& map) const;

  const Topology& topology_;
  const Atlas& atlas_;
  size_t most_single_;
  std::vector<std::set<DeviceId>> singles_;  // by tier
  std::set<Block> opened_;
};

}  // namespace fabricscope::page
