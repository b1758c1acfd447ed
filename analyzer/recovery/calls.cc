#include "analyzer/recovery/calls.h"

#include "analyzer/recovery/action.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::recovery {
namespace {

constexpr Duration kFirstRetryAfter = 5s;
constexpr Duration kLongestRetryAfter = 5min;

void take_success(stored::Action& action, const std::string& words, Time now) {
  api::Action& shown = *action.mutable_shown();
  const api::HookRequest call = action.call();
  const std::string text =
      fmt::format("The {} is done{}{}", call.action(), words.empty() ? "." : ": ", words);
  action.clear_call();
  action.clear_effect_evidence_us();
  action.clear_trial_probes_passed();
  if (!is_apply(call)) {
    action.set_back_at_us(to_micros(now));
    if (call.reason() == cause::kTrial) return enter(action, state::kOnTrial, now, kByHook, text);
    return finish(action, state::kUndone, now, kByHook, text);
  }
  if (!shown.has_applied_at()) *shown.mutable_applied_at() = to_timestamp(now);
  if (shown.effect() == effect::kNotify) return finish(action, state::kDone, now, kByHook, text);
  // Keeping jobs off a host is not meant to mend it.
  enter(action, shown.effect() == effect::kDrain ? state::kApplied : state::kVerifying, now,
        kByHook, text);
}

void give_up(stored::Action& action, const std::string& problem, Time now) {
  api::Action& shown = *action.mutable_shown();
  const api::HookRequest& call = action.call();
  const std::string text =
      fmt::format("The {} {}: {}.", call.action(),
                  action.was_in_doubt() ? "may or may not have taken effect" : "failed", problem);
  if (is_apply(call) && (!action.was_in_doubt() || shown.effect() == effect::kNotify)) {
    finish(action, state::kFailed, now, kByHook, text);
    shown.set_flag(text);
    return;
  }
  enter_flagged(action, state::kStuck, now, kByHook,
                fmt::format("{} It counts as out of service; {}`fabricscope undo` {}.", text,
                            is_apply(call) ? "`fabricscope approve` tries again, and " : "",
                            is_apply(call) ? "puts it back" : "tries again"));
}

}  // namespace

bool is_calling(const stored::Action& action) {
  return is_in(action, state::kApplying) || is_in(action, state::kUndoing);
}

void intend_call(stored::Action& action, const char* reason, Time now, const std::string& by,
                 const std::string& text) {
  const std::string_view why = reason;
  const bool applies = why == cause::kFault || why == cause::kFailedTrial;
  action.set_calls(action.calls() + 1);
  action.clear_was_in_doubt();
  action.set_retry_at_us(to_micros(now));
  api::HookRequest& call = *action.mutable_call();
  call.Clear();
  call.set_action(applies ? "apply" : "undo");
  call.set_idempotency_key(fmt::format("{}-{}", action.shown().id(), action.calls()));
  call.set_reason(reason);
  call.set_decided_by(by);
  action.mutable_shown()->set_idempotency_key(call.idempotency_key());
  enter(action, applies ? state::kApplying : state::kUndoing, now, by, text);
}

void revive_call(stored::Action& action, Time now, const std::string& by, const std::string& text) {
  action.set_retry_at_us(to_micros(now));
  enter(action, is_apply(action.call()) ? state::kApplying : state::kUndoing, now, by, text);
}

void doubt_unfinished_call(stored::Action& action, Time now) {
  if (!is_calling(action) || action.retry_at_us() != 0) return;
  action.set_was_in_doubt(true);
  action.set_retry_at_us(to_micros(now));
  note(
      action, now, kByPolicy,
      fmt::format("The analyzer stopped during the {}, which is in doubt, and is to be tried again "
                  "as {}.",
                  action.call().action(), action.call().idempotency_key()));
}

void start_attempt(stored::Action& action, Time now) {
  action.mutable_call()->set_attempt(action.call().attempt() + 1);
  action.clear_retry_at_us();
  carry_on(action, action.shown().timeline().rbegin()->text());
  if (is_apply(action.call()) && !is_out(action)) {
    action.set_out_since_us(to_micros(now));
    action.clear_back_at_us();
  }
  touch(action);
}

api::HookRequest request_for(const stored::Action& action) {
  const api::Action& shown = action.shown();
  api::HookRequest request = action.call();
  request.set_action_id(shown.id());
  request.set_hook(shown.hook());
  *request.mutable_incident() = shown.incident();
  *request.mutable_target() = shown.target();
  *request.mutable_jobs() = action.jobs();
  return request;
}

void take_outcome(stored::Action& action, const Hook& hook, const HookOutcome& outcome, Time now) {
  std::string text = printable(outcome.text);
  if (outcome.kind == HookOutcome::kDone) return take_success(action, text, now);
  if (text.ends_with('.')) text.pop_back();
  if (outcome.kind == HookOutcome::kInDoubt) action.set_was_in_doubt(true);
  const uint32_t attempt = action.call().attempt();
  if (outcome.kind == HookOutcome::kFailed || attempt >= hook.attempts)
    return give_up(action, text, now);
  Duration wait = kFirstRetryAfter;
  for (uint32_t made = 1; made < attempt; ++made) wait = std::min(3 * wait, kLongestRetryAfter);
  action.set_retry_at_us(to_micros(now + wait));
  action.mutable_shown()->set_reason(fmt::format("Attempt {} of {}: {}. The next is in {}.",
                                                 attempt, hook.attempts, text,
                                                 format_duration(wait)));
  note(action, now, kByHook, action.shown().reason());
}

}  // namespace fabricscope::recovery
