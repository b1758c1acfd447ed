#pragma once

#include <string>
#include <vector>

#include "tests/bench/trial.h"

namespace fabricscope::bench {

struct Finished {
  const Scenario* scenario;
  Outcome outcome;
};

// The first table is printed a row at a time, as scenarios finish.
void print_accuracy_header();
void print_accuracy_row(const Finished& finished);
// Costs, the rivals' settings, calibration and targets.
void print_summary(const std::vector<Finished>& all);

void print_target(const std::string& what, const std::string& figure, const std::string& target,
                  bool met);

}  // namespace fabricscope::bench
