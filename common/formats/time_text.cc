#include "common/formats/time_text.h"

#include <array>

#include <boost/algorithm/string/case_conv.hpp>

#include "common/base/text.h"

namespace fabricscope {
namespace {

// Takes things off the front of a text.
struct TimeScanner {
  std::string_view rest;

  bool skip(std::string_view word) {
    if (!rest.starts_with(word)) return false;
    rest.remove_prefix(word.size());
    return true;
  }
  std::string_view run_of(std::string_view characters) {
    const std::string_view run = rest.substr(0, rest.find_first_not_of(characters));
    rest.remove_prefix(run.size());
    return run;
  }
  std::string_view digits() { return run_of("0123456789"); }
  // Exactly `width` digits, for a number up to `most`.
  std::optional<int> field(size_t width, int most) {
    const auto value = parse_number<unsigned>(rest.substr(0, width));
    if (rest.size() < width || !value || *value > static_cast<unsigned>(most)) return std::nullopt;
    rest.remove_prefix(width);
    return static_cast<int>(*value);
  }
};

std::optional<Time> scan_date(TimeScanner& text) {
  const auto year = text.field(4, 9999);
  const auto month = text.skip("-") ? text.field(2, 12) : std::nullopt;
  const auto day = text.skip("-") ? text.field(2, 31) : std::nullopt;
  if (!year || !month || !day) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(*year) / *month / *day;
  if (!date.ok()) return std::nullopt;
  return std::chrono::sys_days(date);
}

std::optional<Duration> scan_time_of_day(TimeScanner& text) {
  const auto hour = text.field(2, 23);
  const auto minute = text.skip(":") ? text.field(2, 59) : std::nullopt;
  if (!hour || !minute) return std::nullopt;
  Duration time = *hour * 1h + *minute * 1min;
  if (!text.skip(":")) return time;
  const auto second = text.field(2, 60);  // a leap second
  if (!second) return std::nullopt;
  time += *second * 1s;
  if (!text.skip(".")) return time;
  const std::string_view fraction = text.digits();
  if (fraction.empty()) return std::nullopt;
  Duration place = 1s;
  for (const char digit : fraction) time += (digit - '0') * (place /= 10);
  return time;
}

// How far the zone is ahead of UTC.
std::optional<Duration> scan_zone(TimeScanner& text) {
  text.run_of(" ");
  if (text.rest.empty() || text.skip("z") || text.skip("utc")) return Duration();
  const bool behind = text.skip("-");
  if (!behind && !text.skip("+")) return std::nullopt;
  const auto hours = text.field(2, 23);
  text.skip(":");
  const auto minutes = text.field(2, 59);
  if (!hours || !minutes) return std::nullopt;
  return (behind ? -1 : 1) * (*hours * 1h + *minutes * 1min);
}

std::optional<Time> scan_moment(TimeScanner text) {
  const auto date = scan_date(text);
  if (!date || !(text.skip("t") || text.skip(" "))) return std::nullopt;
  const auto time_of_day = scan_time_of_day(text);
  const auto zone = scan_zone(text);
  if (!time_of_day || !zone || !text.rest.empty()) return std::nullopt;
  return *date + *time_of_day - *zone;
}

std::optional<Duration> scan_age(TimeScanner text) {
  // Longer ago than any log, and far from overflow.
  constexpr Duration kOldest = 100 * 365 * 24h;
  constexpr std::array<std::pair<std::string_view, Duration>, 5> kUnits = {
      {{"s", 1s}, {"m", 1min}, {"min", 1min}, {"h", 1h}, {"d", 24h}}};
  Duration age{};
  do {
    const auto count = parse_number<int64_t>(text.digits());
    text.run_of(" ");
    const std::string_view word = text.run_of("abcdefghijklmnopqrstuvwxyz");
    text.run_of(" ");
    const auto* unit = std::find_if(kUnits.begin(), kUnits.end(),
                                    [&](const auto& it) { return it.first == word; });
    if (!count || unit == kUnits.end() || *count > (kOldest - age) / unit->second) {
      return std::nullopt;
    }
    age += *count * unit->second;
  } while (!text.rest.empty() && text.rest != "ago");
  return age;
}

}  // namespace

Result<Time> parse_time(std::string_view text, Time now) {
  const std::string lower = boost::to_lower_copy(std::string(trim(text)));
  if (lower == "now") return now;
  if (const auto moment = scan_moment({lower})) return *moment;
  if (const auto age = scan_age({lower})) return now - *age;
  return fail(
      "'{}' is not a time; give one such as 2026-12-25T10:00:00Z or '2026-12-25 10:00' (UTC), an "
      "age such as 90s, 10m, 2h or 1d, or now",
      text);
}

Result<Duration> parse_duration(std::string_view text) {
  const std::string lower = boost::to_lower_copy(std::string(trim(text)));
  if (const auto length = scan_age({lower}); length && !lower.ends_with("ago")) return *length;
  return fail("'{}' is not a length of time; give one such as 90s, 10m, 2h or 1d", text);
}

}  // namespace fabricscope
