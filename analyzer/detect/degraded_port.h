#pragma once

#include "analyzer/counters/defects.h"
#include "analyzer/detect/counter_detector.h"

namespace fabricscope::analyzer {

// For a finding of a link that cannot keep up. If the link is slow, or its receiver's PCIe link is,
// adds that as evidence and makes it the advice.
void blame_a_bottleneck(const Evidence& evidence, LinkId link, Finding& finding);

// degraded_port: a link that works, but is slow, narrow, short of light or leaning hard on FEC; a
// bond that has lost a member; or a NIC whose PCIe link is slow, narrow or making errors. All that
// is wrong at the two ends of a cable is one incident.
class DegradedPortDetector : public CounterDetector {
 public:
  explicit DegradedPortDetector(DefectOptions options = {})
      : CounterDetector(20s, kQuietFor), options_(options) {}

  const char* name() const override { return "degraded_port"; }
  void recall(const Evidence& evidence, const Memory& memory) override;
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;

 private:
  // Light is read once a minute.
  static constexpr Duration kQuietFor = 2min;

  std::vector<Finding> find(const Evidence& evidence) override;
  std::optional<std::string> why_over(const Evidence& evidence, const Component& suspect,
                                      const stored::Tracked& tracked) const override;

  stored::PortBest best_of(const Evidence& evidence, PortId port) const;

  DefectOptions options_;
  // From open incidents, since the evidence forgets them when the analyzer restarts.
  std::map<PortId, stored::PortBest> remembered_;
};

}  // namespace fabricscope::analyzer
