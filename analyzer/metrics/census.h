#pragma once

#include "analyzer/engine.h"
#include "analyzer/metrics/leaf_map.h"

namespace fabricscope::analyzer {

// One look at every flow and port, which may be spread over many ticks. It is of one generation of
// the evidence.
class Census {
 public:
  Census(const Evidence& evidence, const SeriesLimits& limits);

  // The flows and ports that there are to look at.
  static size_t work_of(const Evidence& evidence);

  uint64_t generation() const { return generation_; }
  // Looks at devices until it has done that much work, or has seen them all.
  void advance(const Evidence& evidence, size_t work);
  bool has_seen_all() const { return next_device_ == tallies_.retransmits.size(); }
  Gauges conclude(const Engine& engine) const;

 private:
  SeriesLimits limits_;
  uint64_t generation_;
  uint32_t next_device_ = 0;
  LinkTallies tallies_;
  LeafMap leaves_;
};

}  // namespace fabricscope::analyzer
