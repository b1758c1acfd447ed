#pragma once

#include <vector>

#include "analyzer/evidence/tally.h"

namespace fabricscope::analyzer {

struct ModelOptions {
  // The chance that a leg does something that no fault explains: a stale path, a passing burst. It
  // caps what one leg can prove or disprove, so one alone never convicts.
  double outlier_probability = 1e-3;
  // The chance that a leg across a fault loses at quite another rate than the rest, as when the
  // loss comes in clumps or began during the period.
  double uneven_probability = 0.2;
  // Prior odds that a fault hits only some of the flows that cross it, for each share tried.
  double some_flows_odds = 0.02;
  // The fabric is known to spray packets, so no flow keeps to one way.
  bool sprayed = false;
};

// One leg, as evidence about one component.
struct Row {
  Tally seen;
  float share = 1;  // of its possible ways, those through the component
  uint32_t links = 0;
  uint32_t copies = 1;  // legs that it stands for
};

// How much better one faulty component explains its legs than background loss alone. Likelihoods
// are natural logarithms (nats).
class LossModel {
 public:
  enum class Pattern : uint8_t {
    kEven,       // each flow keeps to one way, and loses if that crosses the fault
    kSomeFlows,  // the same, but only some flows are hit
    kSprayed,    // each packet takes its own way
  };

  struct Fit {
    double gain = 0;        // over all patterns, with their priors
    double loss_ratio = 0;  // for a packet that meets the fault
    Pattern pattern = Pattern::kEven;
  };

  // `background` is the loss ratio of a healthy link.
  LossModel(double background, ModelOptions options) : background_(background), options_(options) {}

  Fit fit(std::vector<Row> rows) const;
  // The most that this leg can add to any fit.
  double room(const Tally& seen, uint32_t links) const;

 private:
  class Terms;

  double background_;
  ModelOptions options_;
};

}  // namespace fabricscope::analyzer
