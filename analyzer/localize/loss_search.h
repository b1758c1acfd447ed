#pragma once

#include <vector>

#include "analyzer/evidence/evidence.h"
#include "analyzer/localize/dossier.h"
#include "analyzer/localize/loss_map.h"
#include "analyzer/localize/sequential_test.h"

namespace fabricscope::analyzer {

struct LossSearchOptions {
  LocalizerOptions localizer;
  SequentialOptions test;
  // A fault must explain its legs better by this many nats, plus the logarithm of the number of
  // links. That is about where loss is; whether there is any is for the sequential test.
  double margin = 8;
  // Healthy legs lose at most the background on each link, this many times more on the suspect, and
  // this many times more on the rest of their path.
  double suspect_allowance = 4;
  double path_allowance = 2;
  // A fault is current while its last loss is this recent. An unanswered probe may wait for two
  // routine reports before it counts.
  Duration current_for = 25s;
};

struct LocatedFault : Dossier {
  Interval counted;  // what its witnesses' counts cover
  Interval seen;     // from its first loss to its last
};

struct KnownFault {
  Component component;
  bool has_twins = false;  // every leg that may cross it is set aside, not only those that lost
};

// Finds the current faults, in three steps that each spare the next most of its work: a screen of
// the places where losses gather, a contest among the components near each, and a sequential test
// of the winner. A winner's legs are then set aside, so that one cause is found once.
class LossSearch {
 public:
  explicit LossSearch(LossSearchOptions options = {}) : options_(options) {}

  // The legs through the `known` faults are set aside from the start.
  std::vector<LocatedFault> run(const Evidence& evidence, std::span<const KnownFault> known);
  // The loss ratio of a healthy link, as of the last run.
  double background() const { return background_; }

  const LossSearchOptions& options() const { return options_; }

 private:
  LossSearchOptions options_;
  LossMap map_;
  double background_ = 0;
};

}  // namespace fabricscope::analyzer
