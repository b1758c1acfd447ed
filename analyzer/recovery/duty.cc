#include "analyzer/recovery/duty.h"

#include "analyzer/recovery/action.h"
#include "analyzer/recovery/silences.h"
#include "common/base/text.h"

namespace fabricscope::recovery {

std::vector<std::string> in_hand(const Journal& journal) {
  constexpr size_t kLongestPhrase = 1000;
  std::vector<std::string> phrases;
  const auto add = [&](const char* words, const std::vector<std::string>& names) {
    if (names.empty()) return;
    phrases.push_back(
        printable(fmt::format("{} ({})", words, list_of(names)).substr(0, kLongestPhrase)));
  };
  std::vector<std::string> targets;
  for (const auto& [id, it] : journal.actions()) {
    if (holds_target(it) && !it.shown().dry_run()) targets.push_back(it.shown().target().name());
  }
  add("actions in force", targets);
  // Each analyzer has the schedulers' from the log.
  std::vector<std::string> silenced;
  for (const auto& [id, it] : journal.silences()) {
    const api::Silence& shown = it.shown();
    if (shown.source() == kOperatorSource &&
        (shown.state() == silence_state::kActive || shown.state() == silence_state::kPending))
      silenced.insert(silenced.end(), shown.components().begin(), shown.components().end());
  }
  add("silences", silenced);
  if (journal.controls().has_paused()) add("a pause", {journal.controls().paused().by()});
  if (journal.controls().has_breaker()) phrases.emplace_back("a tripped breaker");
  return phrases;
}

Duty::Duty(wire::Candidate own, wire::Duty known)
    : own_(std::move(own)), known_(std::move(known)), holds_(known_.holder().id() == own_.id()) {}

std::optional<std::string> Duty::hear(Instant asked, const wire::Duty& duty) {
  const wire::Duty before = std::exchange(known_, duty);
  holds_ = duty.holder().id() == own_.id() && duty.holder().started_us() == own_.started_us();
  confirmed_at_ = holds_ ? std::optional(asked) : std::nullopt;
  const bool was_anothers = before.has_holder() && before.holder().id() != own_.id();
  // A collector that has lost its book names no earlier holder.
  if (!holds_ || duty.since_us() == before.since_us() || (!duty.has_earlier() && !was_anothers))
    return std::nullopt;
  const wire::Candidate& earlier = duty.has_earlier() ? duty.earlier() : before.holder();
  const std::vector<std::string> left(earlier.in_hand().begin(), earlier.in_hand().end());
  return printable(fmt::format("this analyzer has taken over from {}, which when last heard had {}",
                               earlier.name(), left.empty() ? "nothing in force" : list_of(left)));
}

std::optional<std::string> Duty::stands_by() const {
  if (holds_ || !known_.has_holder()) return std::nullopt;
  return fmt::format("This analyzer stands by: {} has been the one that acts since {}.",
                     printable(known_.holder().name()),
                     format_time(from_micros(known_.since_us())));
}

std::optional<std::string> Duty::doubt(Instant now) const {
  if (confirmed_at_ && now - *confirmed_at_ < kSureFor) return std::nullopt;
  return "The collector has not confirmed that this is the analyzer that acts.";
}

}  // namespace fabricscope::recovery
