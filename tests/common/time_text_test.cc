#include "common/formats/time_text.h"

#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

TEST(TimeText, ReadsMomentsInAnyZone) {
  const Time ten = from_micros(1'798'192'800'000'000);
  for (const char* text :
       {"2026-12-25T10:00:00Z", "2026-12-25t10:00:00z", "2026-12-25T15:30:00+05:30",
        "2026-12-24T23:00:00-11:00", "2026-12-25 11:00:00 +0100", "2026-12-25 10:00",
        "2026-12-25 10:00 UTC", " 2026-12-25 10:00:00 "}) {
    EXPECT_EQ(must(parse_time(text, kStart)), ten) << text;
  }
  EXPECT_EQ(must(parse_time("2026-12-25T10:00:00.250000999Z", kStart)), ten + 250ms);
  EXPECT_EQ(must(parse_time(format_time(ten + 7s), kStart)), ten + 7s);
}

TEST(TimeText, CountsAgesBackFromNow) {
  const std::vector<std::pair<std::string, Duration>> ages = {
      {"now", 0s}, {"90s", 90s},   {"10m", 10min},
      {"2h", 2h},  {"1d12h", 36h}, {format_duration(200s) + " ago", 200s}};
  for (const auto& [text, age] : ages) EXPECT_EQ(must(parse_time(text, kStart)), kStart - age);
}

TEST(TimeText, RefusesWhatIsImpossibleOrInDoubt) {
  for (const std::string text :
       {"", "10", "m", "-5m", "1.5h", "10ms", "ago", "99999999999999d", "10:00", "2026-12-25",
        "2026-02-29 10:00", "2026-12-25 24:00", "2026-12-25 10:60", "2026-12-25 10:00 PST",
        "2026-12-25T10:00:00.Z", "2026-12-25T10:00:00+1", "12/25/2026 10:00"}) {
    EXPECT_THAT(error_of(parse_time(text, kStart)),
                ::testing::StartsWith("'" + text + "' is not a time"));
  }
}

}  // namespace
}  // namespace fabricscope::testing
