#include "analyzer/metrics/leaf_map.h"

#include <fmt/format.h>

#include "common/fabric/tiers.h"

namespace fabricscope::analyzer {

LeafMap::LeafMap(const Topology& topology, const SeriesLimits& limits)
    : leaves_per_block_(limits.leaves_per_block),
      block_numbers_(topology.devices().size(), kNoBlock) {
  std::vector<DeviceId> leaves;
  for (uint32_t id = 0; id < topology.devices().size(); ++id) {
    if (serves_nics(topology, DeviceId{id})) leaves.push_back(DeviceId{id});
  }
  sort_by_name(topology, leaves);
  const auto name = [&](DeviceId leaf) { return topology.device(leaf).name; };
  const size_t size = (leaves.size() + limits.leaf_blocks - 1) / limits.leaf_blocks;
  for (size_t at = 0; at < leaves.size(); ++at) {
    if (at % size == 0) blocks_.emplace_back();
    blocks_.back().leaves.push_back(leaves[at]);
    block_numbers_[index(leaves[at])] = static_cast<uint32_t>(at / size);
  }
  for (Block& it : blocks_) {
    it.name = name(it.leaves.front());
    if (it.leaves.size() > 1) it.name.append("..").append(name(it.leaves.back()));
  }
  cells_.resize(blocks_.size() * blocks_.size());
}

void LeafMap::add_flow(const Topology& topology, const ProbedFlow& flow, const FlowSample& sample) {
  const auto block_of = [&](PortId nic) {
    return block_numbers_[index(topology.owner(far_end(nic)))];
  };
  const std::array ends{block_of(flow.src()), block_of(flow.dst())};
  if (ends[0] == kNoBlock || ends[1] == kNoBlock) return;
  for (size_t way = 0; way < ends.size(); ++way) {
    Cell& cell = cells_[ends[way] * blocks_.size() + ends[1 - way]];
    cell.probes.loss.add(sample.loss[way]);
    cell.probes.added_delay_s.add(sample.added_delay_s);
    cell.round_trip_s.add(sample.round_trip_s);
  }
}

void LeafMap::describe(const Topology& topology, std::span<const float> loss,
                       Gauges& gauges) const {
  for (size_t at = 0; at < cells_.size(); ++at) {
    const Cell& cell = cells_[at];
    // Grafana sorts names as text, which puts leaf-10 before leaf-2.
    const Scrape::Labels labels{{"from", blocks_[at / blocks_.size()].name},
                                {"to", blocks_[at % blocks_.size()].name},
                                {"cell", fmt::format("{:04}", at)}};
    gauges.add("leaf_flows", "Flows with probes from one leaf, or block of leaves, to another.",
               cell.probes.loss.count, labels);
    gauges.add("leaf_loss_ratio", "Their mean loss in that direction, over the last minute.",
               cell.probes.loss.value(), labels);
    gauges.add("leaf_round_trip_seconds", "Their mean round trip in the network.",
               cell.round_trip_s.value(), labels);
    gauges.add("leaf_added_delay_seconds", "How far their round trips are above their baselines.",
               cell.probes.added_delay_s.value(), labels);
  }
  for (const Block& block : blocks_) {
    std::vector<float> losses;
    losses.reserve(block.leaves.size());
    for (const DeviceId leaf : block.leaves) losses.push_back(loss[index(leaf)]);
    for (const uint32_t at : greatest_of(losses, leaves_per_block_)) {
      gauges.add("worst_leaf_loss_ratio", "Mean loss through the worst leaves of each block.",
                 losses[at],
                 {{"block", block.name}, {"switch", topology.device(block.leaves[at]).name}});
    }
  }
}

}  // namespace fabricscope::analyzer
