// How far this host's clock is from the collector's.
#include "agent/doctor/checks.h"

namespace fabricscope::agent::doctor {
namespace {

// Logs are stamped to the second, and NTP does far better.
constexpr Duration kNotableOffset = 1s;

std::string format_offset(Duration offset) {
  return offset < 10s ? fmt::format("{:.1f} ms", 1000 * to_seconds(offset))
                      : format_duration(offset);
}

}  // namespace

Findings check_clock(const Facts& facts) {
  const Contact::Answer* answer = facts.contact.answer();
  if (answer == nullptr)
    return {skipped("the collector has not told its time", "see reachability")};
  const Duration offset = std::chrono::abs(answer->clock_lead);
  const Duration doubt = answer->round_trip / 2;
  if (offset - doubt < kNotableOffset)
    return {ok(fmt::format("within {} of the collector's", format_offset(offset + doubt)))};

  const std::string seen =
      fmt::format("{} {} the collector's, give or take {}", format_offset(offset),
                  answer->clock_lead > Duration() ? "ahead of" : "behind", format_offset(doubt));
  constexpr const char* kSynchronize =
      "`timedatectl set-ntp true` here and on the collector's host; `chronyc tracking` shows which "
      "is off";
  if (offset >= security::Certificate::kBackdatedBy) {
    return {failed(seen + "; probing needs no common time, but certificates allow for only a day",
                   kSynchronize)};
  }
  return {warning(seen + "; probing needs no common time and reports are corrected, but this "
                         "host's logs will not line up with incidents",
                  kSynchronize)};
}

}  // namespace fabricscope::agent::doctor
