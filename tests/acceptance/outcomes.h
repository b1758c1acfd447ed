#pragma once

#include <gmock/gmock.h>

#include "analyzer/acceptance/trial.h"

namespace fabricscope::acceptance {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

// "CABLE CRITERION" for each criterion that has this verdict.
inline std::vector<std::string> with_verdict(const api::Acceptance& result,
                                             const std::string& verdict) {
  std::vector<std::string> found;
  for (const api::CableResult& cable : result.cables()) {
    for (const api::CriterionResult& it : cable.criteria()) {
      if (it.verdict() == verdict) found.push_back(cable.name() + " " + it.name());
    }
  }
  return found;
}

inline api::CriterionResult outcome_of(const api::Acceptance& result, const std::string& cable,
                                       const std::string& criterion) {
  for (const api::CableResult& candidate : result.cables()) {
    for (const api::CriterionResult& it : candidate.criteria()) {
      if (candidate.name() == cable && it.name() == criterion) return it;
    }
  }
  return {};
}

// "failed: gpu-01:eth0 is down"
inline std::string said_of(const api::Acceptance& result, const std::string& cable,
                           const std::string& criterion) {
  const api::CriterionResult it = outcome_of(result, cable, criterion);
  return it.verdict() + ": " + it.reason();
}

}  // namespace fabricscope::acceptance
