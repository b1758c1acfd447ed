#pragma once

#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

// black_hole and packet_loss in an SRv6 fabric: the cables and switches that loop probes have put
// on the denylist. An incident lasts as long as its entry.
class LoopLossDetector : public Detector {
 public:
  const char* name() const override { return "loop_loss"; }
  bool is_exact() const override { return true; }
  std::vector<Finding> detect(const Evidence& evidence) override;
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;
};

// Whether the denylist has it, or for a device, all of it.
bool is_on_the_denylist(const Evidence& evidence, const Component& place);
bool is_loss_of_unsure_place(const api::Incident& incident);
// Whether flows have only narrowed a loss to some places, of which loops have named one.
bool is_settled_by_loops(const Evidence& evidence, const Finding& finding);

}  // namespace fabricscope::analyzer
