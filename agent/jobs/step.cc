#include "agent/jobs/step.h"

#include "common/base/text.h"

namespace fabricscope::agent {

Result<> check_step(const api::Step& step) {
  constexpr size_t kLongestJob = 128;
  constexpr uint32_t kMostRanks = 1 << 20;
  constexpr double kLongestStepSeconds = 86'400;
  constexpr double kMostBytes = 1e18;
  // NaN is in no range.
  const auto within = [](double value, double most) { return value >= 0 && value <= most; };

  if (step.job().size() > kLongestJob || printable(step.job()) != step.job()) {
    return fail("'job' must be at most {} bytes of printable text", kLongestJob);
  }
  if (!step.has_rank()) return fail("'rank' is missing");
  if (step.ranks() == 0 || step.ranks() > kMostRanks) {
    return fail("'ranks' must be the job's number of ranks, from 1 to {}", kMostRanks);
  }
  if (step.rank() >= step.ranks()) {
    return fail("'rank' must be from 0 to {}, not {}", step.ranks() - 1, step.rank());
  }
  if (!step.has_step()) {
    // With no timing it says only that the process is there, or has finished.
    if (step.finished() || step.seconds() == 0) return {};
    return fail("'step' is missing; it is the step's number, the same on every rank");
  }
  if (!within(step.seconds(), kLongestStepSeconds) || step.seconds() == 0) {
    return fail("'seconds' must be above 0 and at most {}, not {}", kLongestStepSeconds,
                step.seconds());
  }
  if (!within(step.communication_seconds(), step.seconds())) {
    return fail("'communication_seconds' must be from 0 to the step's {} seconds, not {}",
                step.seconds(), step.communication_seconds());
  }
  if (!within(step.bytes(), kMostBytes)) {
    return fail("'bytes' must be from 0 to {}, not {}", kMostBytes, step.bytes());
  }
  return {};
}

}  // namespace fabricscope::agent
