#pragma once

#include "analyzer/recovery/policy.h"
#include "proto/journal.pb.h"

// One call of a hook, from the intent through its attempts to its outcome.
namespace fabricscope::recovery {

// Why a hook is called.
namespace cause {
inline constexpr const char* kFault = "fault";
inline constexpr const char* kFailedTrial = "failed_trial";
inline constexpr const char* kTrial = "trial";
inline constexpr const char* kRecovered = "recovered";
inline constexpr const char* kAbandoned = "abandoned";
inline constexpr const char* kOperator = "operator";
}  // namespace cause

struct HookCall {
  const Hook* hook;
  api::HookRequest request;
};

struct HookOutcome {
  enum Kind : uint8_t {
    kDone,
    kFailed,    // and changed nothing
    kNotHeard,  // it never arrived, and may yet
    kInDoubt,
  };

  Kind kind;
  std::string text;
};

inline bool is_apply(const api::HookRequest& call) { return call.action() == "apply"; }
// Whether it has a call that is running or is to be tried.
bool is_calling(const stored::Action& action);

// The intent, under a new idempotency key. `text` goes on the timeline.
void intend_call(stored::Action& action, const char* reason, Time now, const std::string& by,
                 const std::string& text);
// Takes up a call that was given up on, under the same key.
void revive_call(stored::Action& action, Time now, const std::string& by, const std::string& text);
// An attempt that was under way when the analyzer stopped may have taken effect.
void doubt_unfinished_call(stored::Action& action, Time now);

void start_attempt(stored::Action& action, Time now);
api::HookRequest request_for(const stored::Action& action);
void take_outcome(stored::Action& action, const Hook& hook, const HookOutcome& outcome, Time now);

}  // namespace fabricscope::recovery
