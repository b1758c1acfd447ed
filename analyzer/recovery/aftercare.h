#pragma once

#include "analyzer/probing/follow_up.h"
#include "analyzer/recovery/policy.h"
#include "analyzer/recovery/situation.h"
#include "proto/journal.pb.h"

namespace fabricscope::recovery {

// What an action that has taken effect calls for next.
struct Next {
  enum Step : uint8_t { kNothing, kTrial, kReturn, kOutAgain };

  Step step = kNothing;
  std::string why;  // a sentence
};

// Verifies the action, and follows its probation or its trial. It makes the changes of state that
// need no hook. Requires current evidence.
Next look_after(const Situation& situation, const Policy& policy, const Hook& hook,
                stored::Action& action);

// Whether probes could not show such a fault to be gone, so that a person must say so.
bool needs_repair(const std::string& kind);

// The probes that its trial needs, if any.
std::optional<analyzer::Comeback> comeback_of(const Situation& situation,
                                              const stored::Action& action);

}  // namespace fabricscope::recovery
