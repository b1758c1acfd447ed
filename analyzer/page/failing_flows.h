#pragma once

#include <span>

#include "analyzer/evidence/evidence.h"
#include "analyzer/localize/component.h"

namespace fabricscope::page {

struct FailingLeg {
  analyzer::LegId leg;
  uint32_t lost = 0;
  double added_ns = 0;  // to its flow's round trip, if that is slow
};

// The probes across some components.
struct FlowsAcross {
  uint32_t legs = 0;
  bool uncertain = false;           // none is known to cross, so these are the ones that may
  std::vector<FailingLeg> failing;  // in the period, worst first
  analyzer::Series series;          // over the evidence's whole window
  bool sampled = false;
};

FlowsAcross find_flows_across(const analyzer::Evidence& evidence,
                              std::span<const analyzer::Component> components,
                              analyzer::Interval period, bool slow_is_failing);

}  // namespace fabricscope::page
