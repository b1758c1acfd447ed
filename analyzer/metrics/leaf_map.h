#pragma once

#include <string>
#include <vector>

#include "analyzer/metrics/gauges.h"
#include "analyzer/metrics/limits.h"
#include "analyzer/metrics/link_tallies.h"

namespace fabricscope::analyzer {

// Loss and round trips from each leaf to each other. Where there are too many leaves, those that
// follow each other by name are one block.
class LeafMap {
 public:
  LeafMap(const Topology& topology, const SeriesLimits& limits);

  void add_flow(const Topology& topology, const ProbedFlow& flow, const FlowSample& sample);
  // `loss` is by device.
  void describe(const Topology& topology, std::span<const float> loss, Gauges& gauges) const;

 private:
  static constexpr uint32_t kNoBlock = ~0U;

  struct Block {
    std::string name;  // "leaf-7", or "leaf-0..leaf-63"
    std::vector<DeviceId> leaves;
  };
  struct Cell {
    ProbeMeans probes;
    Mean round_trip_s;
  };

  size_t leaves_per_block_;
  std::vector<Block> blocks_;
  std::vector<uint32_t> block_numbers_;  // by device
  std::vector<Cell> cells_;              // row by row
};

}  // namespace fabricscope::analyzer
