#pragma once

#include "analyzer/counters/pause_trees.h"
#include "analyzer/detect/counter_detector.h"

namespace fabricscope::analyzer {

struct PfcStormOptions {
  // Until every device has been read twice, the pauses may seem to begin anywhere along their way.
  Duration confirm_for = 25s;
  // A switch that still forwards may have a full link, and a quiet port tells its load only once a
  // minute.
  Duration confirm_forwarding_for = 100s;
  // Loss or delay that began no longer than this before the first paused reading is the storm's.
  Duration symptoms_lead_by = 30s;
  Duration quiet_for = 60s;
};

// pfc_storm: links are stalled by pauses that lead back to a NIC, to a switch that nothing pauses,
// or round a ring of switches, which is a deadlock. All that the pauses hold back is one incident,
// with the loss and latency that they cause. Pauses behind a full link are congestion instead.
class PfcStormDetector : public CounterDetector {
 public:
  static constexpr const char* kName = "pfc_storm";

  explicit PfcStormDetector(std::shared_ptr<PauseWatch> pauses, PfcStormOptions options = {})
      : CounterDetector(1s, options.quiet_for), pauses_(std::move(pauses)), options_(options) {}

  const char* name() const override { return kName; }
  bool accounts_for(Time since, const Symptom& symptom) const override;
  bool continues(const Evidence& evidence, const stored::Tracked& open, const Finding& finding,
                 bool confirmed) const override;
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;

 private:
  std::vector<Finding> find(const Evidence& evidence) override;
  std::optional<std::string> why_over(const Evidence& evidence, const Component& suspect,
                                      const stored::Tracked& tracked) const override;

  std::shared_ptr<PauseWatch> pauses_;
  PfcStormOptions options_;
};

// The origin and the switches of a storm, confirmed or not; nothing for any other fault. What
// happens to probes there is the storm's doing.
std::vector<Component> places_in_storm(const Topology& topology, const stored::Tracked& tracked);

}  // namespace fabricscope::analyzer
