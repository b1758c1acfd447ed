#include "common/base/text.h"

#include "analyzer/cli/table.h"
#include "common/http/message.h"
#include "common/http/url.h"
#include "proto/api.pb.h"
#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

using ::testing::HasSubstr;

TEST(Text, NumbersReadAsPeopleWriteThem) {
  EXPECT_EQ(count_of(1, "switch"), "1 switch");
  EXPECT_EQ(count_of(1200, "switch"), "1,200 switches");
  EXPECT_EQ(format_percent(0.0512), "5.1%");
  EXPECT_EQ(format_percent(0.00012), "0.012%");
  EXPECT_EQ(format_percent(0.99999), "99.9%");
  EXPECT_EQ(format_duration(200s), "3 min 20 s");
  EXPECT_EQ(format_duration(48h), "2 d");
  EXPECT_EQ(format_time(from_micros(0)), "1970-01-01 00:00:00 UTC");
  EXPECT_EQ(list_of({"a", "b", "c", "d"}, 2), "a, b and 2 more");
}

TEST(Text, TablesAlignByCharacterAndCannotBeSteered) {
  cli::Table table({"NAME", ">N"});
  table.add({"né", "1"});
  table.add({"\x1b[2J\n\xff", "200"});
  EXPECT_EQ(table.text(), "NAME      N\nné        1\n?[2J??  200\n");
}

TEST(Json, KeepsArrowsEmptyListsAndTextThatLooksEscaped) {
  api::Incident incident;
  incident.set_summary("a:1<->b:2");
  incident.set_advice(R"(\u003c ")");
  const std::string json = http::to_json(incident);
  EXPECT_THAT(json, HasSubstr(R"("summary": "a:1<->b:2")"));
  EXPECT_THAT(json, HasSubstr(R"("affected_jobs": [])"));
  api::Incident again;
  must(http::decode(http::kJson, json, again));
  EXPECT_EQ(again.advice(), incident.advice());
}

TEST(Urls, AreReadStrictly) {
  EXPECT_EQ(must(http::Url::parse("collector:7410")).text(), "http://collector:7410");
  EXPECT_EQ(must(http::Url::parse("http://[fd00::1]:1/")).host, "fd00::1");
  EXPECT_EQ(must(http::Url::parse("https://a")).text(), "https://a:443");
  EXPECT_THAT(error_of(http::Url::parse("https://a:secret@b:c")),
              ::testing::Not(HasSubstr("secret")));
  EXPECT_THAT(error_of(http::Url::parse("http://a:70000")), HasSubstr("not a URL"));
  EXPECT_THAT(error_of(http::Url::parse("http://a/b")), HasSubstr("not a URL"));
  EXPECT_TRUE(must(http::ListenAddress::parse("[::1]:7410")).address.is_loopback());
  EXPECT_FALSE(must(http::ListenAddress::parse("0.0.0.0:7410")).address.is_loopback());
  EXPECT_THAT(error_of(http::ListenAddress::parse("127.0.0.1")), HasSubstr("address and port"));

  const std::string awkward = "a&b=c+d /é#";
  EXPECT_EQ(http::Target::parse("/v1/path?src=" + http::percent_encode(awkward))->query.at("src"),
            awkward);
}

}  // namespace
}  // namespace fabricscope::testing
