#pragma once

#include <optional>
#include <string>

#include "common/base/time.h"
#include "proto/duty.pb.h"

// Which analyzer acts: the first that asks, for as long as it goes on asking.
namespace fabricscope::collector {

// The holder stops its hooks after 20 s without an answer.
inline constexpr Duration kDutyLapsesAfter = 30s;

std::optional<std::string> candidate_problem(const wire::Candidate& candidate);

// The duty once `candidate` has asked for it. The holder has not asked for `unheard_for`, of the
// time in which it could have.
wire::Duty settle_duty(Time now, Duration unheard_for, wire::Duty duty,
                       const wire::Candidate& candidate);

}  // namespace fabricscope::collector
