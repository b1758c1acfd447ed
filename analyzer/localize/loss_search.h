#pragma once

#include <vector>

#include "analyzer/localize/proof.h"

namespace fabricscope::analyzer {

struct LossSearchOptions {
  LocalizerOptions localizer;
  ProofOptions proof;
  // A fault must explain its legs better by this many nats, plus the logarithm of the number of
  // links. That is about where loss is; whether there is any is for the proof.
  double margin = 8;
};

// Finds the current faults, in three steps that each spare the next most of its work: a screen of
// the places where losses gather, a contest among the components near each, and a sequential test
// of the winner. A winner's legs are then set aside, so that one cause is found once.
class LossSearch {
 public:
  explicit LossSearch(LossSearchOptions options = {}) : options_(options) {}

  // What the `known` faults explain is set aside from the start.
  std::vector<LocatedFault> run(const Evidence& evidence, std::span<const KnownFault> known);
  // The loss ratio of a healthy link, as of the last run.
  double background() const { return background_; }

  const LossSearchOptions& options() const { return options_; }

 private:
  LossSearchOptions options_;
  double background_ = 0;
};

}  // namespace fabricscope::analyzer
