#pragma once

#include <string>

#include "common/base/time.h"
#include "proto/journal.pb.h"

// The states of an action, and how its record is kept.
namespace fabricscope::recovery {

//   refused <-> awaiting_approval -> applying -> verifying -> applied -> undoing -> undone
//                                       ^            v          ^          v          ^
//                                       |        ineffective ---'       on_trial -----'
//                                       '----------------------------------'
namespace state {
inline constexpr const char* kRefused = "refused";
inline constexpr const char* kAwaitingApproval = "awaiting_approval";
inline constexpr const char* kWouldApply = "would_apply";
inline constexpr const char* kApplying = "applying";
inline constexpr const char* kVerifying = "verifying";
inline constexpr const char* kIneffective = "ineffective";
inline constexpr const char* kApplied = "applied";
inline constexpr const char* kUndoing = "undoing";
inline constexpr const char* kOnTrial = "on_trial";
inline constexpr const char* kStuck =
    "stuck";  // its hook has left it in doubt, or would not undo it
inline constexpr const char* kUndone = "undone";
inline constexpr const char* kDone = "done";  // and there is nothing to undo
inline constexpr const char* kFailed = "failed";
inline constexpr const char* kDeclined = "declined";
inline constexpr const char* kLapsed = "lapsed";
}  // namespace state

// Who took a step, where no operator did.
inline constexpr const char* kByPolicy = "policy";
inline constexpr const char* kByProbes = "probes";
inline constexpr const char* kByHook = "hook";

inline bool is_open(const stored::Action& action) { return !action.shown().has_ended_at(); }
inline bool is_in(const stored::Action& action, const char* name) {
  return action.shown().state() == name;
}
// The guards have let it through.
inline bool has_begun(const stored::Action& action) { return action.began_us() != 0; }
// Its target is out of service, or may be, or has its place kept during a trial.
bool holds_target(const stored::Action& action);

// A hook may have its target out at this moment.
inline bool is_out(const stored::Action& action) {
  return action.out_since_us() != 0 && action.back_at_us() == 0;
}

// The journal stores an entry again when its revision has changed.
template <class Entry>
void touch(Entry& entry) {
  entry.set_revision(entry.revision() + 1);
}

// These put `text` on its timeline.
void note(stored::Action& action, Time now, const std::string& by, const std::string& text);
// It also becomes the reason, and any guard or flag of the former state goes.
void enter(stored::Action& action, const char* name, Time now, const std::string& by,
           const std::string& text);
void finish(stored::Action& action, const char* name, Time now, const std::string& by,
            const std::string& text);
// The same as `enter`, for a state that calls for a person.
void enter_flagged(stored::Action& action, const char* name, Time now, const std::string& by,
                   const std::string& text);

// These set its reason. What has been stalled for ten minutes is flagged, until it carries on.
void stall(stored::Action& action, Time now, const std::string& reason);
void carry_on(stored::Action& action, const std::string& reason);

// An id that depends on nothing but `facts`.
std::string make_id(std::string_view prefix, std::string_view facts);

}  // namespace fabricscope::recovery
