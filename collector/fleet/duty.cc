#include "collector/fleet/duty.h"

#include "common/base/text.h"

namespace fabricscope::collector {

namespace {

std::string host_of_candidate(const wire::Candidate& it) {
  return it.name().substr(0, it.name().rfind(':'));
}

}  // namespace

std::optional<std::string> candidate_problem(const wire::Candidate& candidate) {
  constexpr size_t kLargest = 8192;
  if (candidate.id().empty() || candidate.name().empty()) return "it lacks its id or its name";
  if (candidate.ByteSizeLong() > kLargest) return fmt::format("it has over {} bytes", kLargest);
  const auto is_fit = [](const std::string& text) { return printable(text) == text; };
  if (!is_fit(candidate.name()) || !std::ranges::all_of(candidate.in_hand(), is_fit))
    return "it holds a control character";
  return std::nullopt;
}

wire::Duty settle_duty(Time now, Duration unheard_for, wire::Duty duty,
                       const wire::Candidate& candidate) {
  const bool is_free = !duty.has_holder() || unheard_for >= kDutyLapsesAfter;
  if (candidate.id() == duty.holder().id() &&
      host_of_candidate(candidate) == host_of_candidate(duty.holder())) {
    // Of two that cannot be told apart, the later start is taken for a restart.
    if (is_free || candidate.started_us() >= duty.holder().started_us())
      *duty.mutable_holder() = candidate;
  } else if (is_free) {
    if (duty.has_holder()) *duty.mutable_earlier() = duty.holder();
    *duty.mutable_holder() = candidate;
    duty.set_since_us(to_micros(now));
  }
  return duty;
}

}  // namespace fabricscope::collector
