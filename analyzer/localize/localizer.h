#pragma once

#include <span>
#include <vector>

#include "analyzer/localize/loss_model.h"

namespace fabricscope::analyzer {

struct LocalizerOptions {
  ModelOptions model;
  // A fault must add this many nats, plus the logarithm of the number of links. Under the model
  // that is about one false alarm in a million looks at the whole fabric.
  double margin = 14;
  // Healthy links differ several-fold, so a fault must stand well clear of the background.
  double least_times_background = 10;
  // Prior odds against one direction of a cable. These are judgement, not measurement; they matter
  // only between components that the probes cannot separate.
  double cable_odds = 0.3;
  double nic_odds = 0.1;
  double device_odds = 0.1;
  size_t most_faults = 64;
};

struct Candidate {
  Component component;
  double loss_ratio = 0;
  double confidence = 0;
};

// One fault. Its candidates are the alternative explanations, likeliest first, and their
// confidences add up to 1. The last few are there to show what came nearest and was ruled out.
struct Fault {
  std::vector<Candidate> candidates;
};

// Explains the observations with the fewest faults that the evidence demands, strongest first.
std::vector<Fault> localize(const Topology& topology, std::span<const Observation> observations,
                            const LocalizerOptions& options = {});

}  // namespace fabricscope::analyzer
