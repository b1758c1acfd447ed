#pragma once

#include <span>

#include "analyzer/detect/detector.h"
#include "analyzer/localize/localizer.h"

namespace fabricscope::analyzer {

struct SuspectOptions {
  // Suspects are listed until they hold the fault with this confidence.
  double listed_confidence = 0.998;
  // An incident opens at once if its first suspect is this sure. Otherwise it waits, for follow-up
  // probes usually settle it within a few seconds.
  double sure_confidence = 0.998;
  Duration confirm_unsure_for = 15s;
  // Below this the summary and the advice speak of several suspects.
  double clear_confidence = 0.9;
};

// Gives `finding` its suspects and its time to confirm. Returns whether its place is clear.
bool add_suspects(const Topology& topology, std::span<const Candidate> candidates,
                  const SuspectOptions& options, Finding& finding);

// "on leaf-0:swp49->spine-0:swp1", "at spine-0 or 3 other suspects"
std::string where(const Finding& finding, bool clear);

}  // namespace fabricscope::analyzer
