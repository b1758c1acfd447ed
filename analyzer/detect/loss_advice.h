#pragma once

#include <string>

#include "analyzer/localize/component.h"

namespace fabricscope::analyzer {

struct LossVerdict {
  Component likeliest;
  double ratio = 0;
  bool black_hole = false;
  bool clear = false;  // nowhere else is likely
  int other_suspects = 0;
};

// One line that says what is wrong, and a few that say what to do next.
std::string loss_summary(const Topology& topology, const LossVerdict& verdict);
std::string loss_advice(const Topology& topology, const LossVerdict& verdict);

}  // namespace fabricscope::analyzer
