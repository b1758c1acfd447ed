#include "analyzer/recovery/action.h"

#include <spdlog/spdlog.h>

#include "analyzer/recovery/policy.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::recovery {

bool holds_target(const stored::Action& action) {
  return is_open(action) && has_begun(action) && action.shown().effect() != effect::kNotify;
}

void note(stored::Action& action, Time now, const std::string& by, const std::string& text) {
  // Room for months of daily trials. How it began is always kept.
  constexpr int kMostSteps = 500;
  constexpr int kFirstStepsKept = 20;
  auto& timeline = *action.mutable_shown()->mutable_timeline();
  if (timeline.size() == kMostSteps) timeline.DeleteSubrange(kFirstStepsKept, 1);
  api::Action::Step& step = *timeline.Add();
  *step.mutable_at() = to_timestamp(now);
  step.set_by(by);
  step.set_text(text);
  touch(action);
  const api::Action& shown = action.shown();
  spdlog::info("action {} ({} on {}), by {}: {}", shown.id(), shown.hook(),
               printable(shown.target().name()), by, printable(text));
}

void enter(stored::Action& action, const char* name, Time now, const std::string& by,
           const std::string& text) {
  api::Action& shown = *action.mutable_shown();
  shown.set_state(name);
  shown.set_reason(text);
  shown.clear_guard();
  shown.clear_flag();
  shown.clear_trial_at();
  action.clear_stalled_since_us();
  note(action, now, by, text);
}

void finish(stored::Action& action, const char* name, Time now, const std::string& by,
            const std::string& text) {
  enter(action, name, now, by, text);
  action.clear_call();
  if (is_out(action)) action.set_back_at_us(to_micros(now));
  action.mutable_shown()->set_needs_repair(false);
  *action.mutable_shown()->mutable_ended_at() = to_timestamp(now);
}

void enter_flagged(stored::Action& action, const char* name, Time now, const std::string& by,
                   const std::string& text) {
  enter(action, name, now, by, text);
  action.mutable_shown()->set_flag(text);
}

void stall(stored::Action& action, Time now, const std::string& reason) {
  constexpr Duration kPatience = 10min;
  api::Action& shown = *action.mutable_shown();
  shown.set_reason(reason);
  if (action.stalled_since_us() == 0) {
    action.set_stalled_since_us(to_micros(now));
    touch(action);
  }
  if (now - from_micros(action.stalled_since_us()) < kPatience) return;
  if (!shown.has_flag()) note(action, now, kByPolicy, reason);
  shown.set_flag(reason);
}

void carry_on(stored::Action& action, const std::string& reason) {
  action.mutable_shown()->set_reason(reason);
  if (action.stalled_since_us() == 0) return;
  action.clear_stalled_since_us();
  action.mutable_shown()->clear_flag();
  touch(action);
}

std::string make_id(std::string_view prefix, std::string_view facts) {
  const uint64_t hash = stable_hash(facts);
  return fmt::format("{}{:010x}", prefix, (hash ^ (hash >> 24)) & 0xffffffffff);
}

}  // namespace fabricscope::recovery
