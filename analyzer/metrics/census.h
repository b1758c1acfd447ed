#pragma once

#include "analyzer/api/counter_sources.h"
#include "analyzer/api/edition.h"
#include "analyzer/engine.h"
#include "analyzer/metrics/leaf_map.h"

namespace fabricscope::analyzer {

// One look at every flow and port, which may be spread over many ticks. It is of one edition of
// the evidence.
class Census {
 public:
  Census(const Evidence& evidence, const SeriesLimits& limits);

  // The flows and ports that there are to look at.
  static size_t work_of(const Evidence& evidence);

  const Edition& edition() const { return edition_; }
  // Looks at devices until it has done that much work, or has seen them all.
  void advance(const Evidence& evidence, size_t work);
  bool has_seen_all() const { return next_device_ == tallies_.retransmits.size(); }
  // Then call this until it returns true. Each call goes through the links a few times.
  bool conclude_further(const Engine& engine);
  Gauges take_gauges() { return std::move(gauges_); }

 private:
  SeriesLimits limits_;
  Edition edition_;
  uint32_t next_device_ = 0;
  LinkTallies tallies_;
  LeafMap leaves_;
  CounterSources sources_;
  int steps_concluded_ = 0;
  Gauges gauges_;
};

}  // namespace fabricscope::analyzer
