#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analyzer/localize/component.h"
#include "analyzer/localize/loss_model.h"
#include "analyzer/localize/observations.h"

namespace fabricscope::analyzer {

struct LocalizerOptions {
  ModelOptions model;
  // Prior odds against one direction of a cable. These are judgement, not measurement; they matter
  // only between components that the probes cannot separate.
  double cable_odds = 0.3;
  double nic_odds = 0.1;
  double device_odds = 0.1;

  double log_prior(const Component& component) const;
};

struct Candidate {
  Component component;
  double loss_ratio = 0;
  LossModel::Pattern pattern = LossModel::Pattern::kEven;
  double confidence = 0;
};

// One fault. Its candidates are the alternative explanations, likeliest first, and their
// confidences add up to 1.
struct Fault {
  std::vector<Candidate> candidates;
  // What lay on the paths of the most losses, and was ruled out.
  std::vector<Component> near_misses;
  // In nats, how much better the likeliest explains its legs than no fault does.
  double gain = 0;

  const Component& likeliest() const { return candidates.front().component; }
};

// Holds a contest among the components that could have lost the packets of the `lossy` legs. Each
// is judged on every leg that may cross it, lossy or not. Nothing if none gains `least_gain` nats.
std::optional<Fault> localize(const Observations& observations, std::span<const LegId> lossy,
                              double background, double least_gain,
                              const LocalizerOptions& options = {});

}  // namespace fabricscope::analyzer
