#pragma once

#include "analyzer/acceptance/cable_record.h"
#include "analyzer/acceptance/rules.h"

namespace fabricscope::acceptance {

inline constexpr const char* kPassed = "passed";
inline constexpr const char* kFailed = "failed";
inline constexpr const char* kUntested = "untested";

// `due` is how much of the run there should be readings of by now.
api::CriterionResult judge(Criterion criterion, const Rules& rules, Interval run, Duration due,
                           const CableRecord& cable);

// Keeps what the cable's present state fails, since that may be mended before the run is over.
void keep_failures(const Rules& rules, CableRecord& cable);

}  // namespace fabricscope::acceptance
