#include "analyzer/on_call/alert_book.h"

#include <fmt/core.h>

#include "common/base/timestamp.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class Alerts : public ::testing::Test {
 protected:
  api::Incident& add(const std::string& id, const std::string& severity) {
    api::Incident& it = open.emplace_back();
    it.set_id(id);
    it.set_kind("packet_loss");
    it.set_severity(severity);
    *it.mutable_opened_at() = to_timestamp(now);
    return it;
  }
  // What an Alertmanager that was up to date until `told_at` is sent.
  std::vector<std::string> step(Duration later = 1s, bool is_behind = false,
                                std::optional<Time> told_at = std::nullopt) {
    book.step(now += later, open, is_behind);
    std::vector<std::string> sent;
    for (const stored::Alert& it : book.to_send(now, told_at.value_or(now))) {
      sent.push_back(fmt::format("{} {} {} {}", it.labels().at("incident"), it.labels().at("kind"),
                                 it.labels().at("severity"),
                                 from_timestamp(it.endsat()) > now ? "fires" : "ended"));
    }
    return sent;
  }

  Time now = testing::kStart;
  AlertBook book{{}, {}};
  std::vector<api::Incident> open;
};

TEST_F(Alerts, OnlyAChangeOfSeverityNotifiesAnew) {
  add("a", "ticket");
  add("quiet", "info");
  EXPECT_THAT(step(), ElementsAre("a packet_loss ticket fires"));
  const uint64_t revision = book.revision();
  open[0].set_kind("corruption");
  open[0].set_summary("6% loss");
  EXPECT_THAT(step(), ElementsAre("a packet_loss ticket fires"));
  EXPECT_EQ(book.revision(), revision);
  EXPECT_EQ(book.to_send(now, now).at(0).annotations().at("present_kind"), "corruption");
  open[0].set_severity("page");
  EXPECT_THAT(step(), ElementsAre("a corruption page fires", "a packet_loss ticket ended"));
  EXPECT_NE(book.revision(), revision);
}

TEST_F(Alerts, ButSoDoesAFaultThatWidensToItsDevice) {
  add("a", "page");
  step();
  open[0].set_kind("link_down");
  open[0].add_earlier()->set_widened(true);
  *open[0].mutable_earlier(0)->mutable_replaced_at() = to_timestamp(now);
  EXPECT_THAT(step(), ElementsAre("a link_down page fires", "a packet_loss page ended"));
  book.forget_what_all_have(now + 1h);
  EXPECT_THAT(book.to_save().resolved(), IsEmpty());
}

TEST_F(Alerts, ASilenceEndsItAndItsReturnIsNotEndedAgain) {
  add("a", "page");
  step();
  open[0].set_silenced_by("sil-1");
  EXPECT_THAT(step(), ElementsAre("a packet_loss page ended"));
  open[0].clear_silenced_by();
  EXPECT_THAT(step(), ElementsAre("a packet_loss page fires"));
}

TEST_F(Alerts, WhatEndedDuringARestartOrAnOutageIsTakenBack) {
  add("a", "page");
  step();
  const Time told_at = now;
  book = AlertBook({}, book.to_save());
  open.clear();
  EXPECT_THAT(step(1min), ElementsAre("a packet_loss page ended"));
  EXPECT_THAT(step(3h), IsEmpty());
  EXPECT_THAT(step(1s, false, told_at), ElementsAre("a packet_loss page ended"));
  EXPECT_THAT(step(24h, false, told_at), IsEmpty());
}

TEST_F(Alerts, CatchingUpPagesOnlyForWhatLasts) {
  add("known", "page");
  step();
  add("lasting", "page");
  add("long over", "page");
  EXPECT_THAT(step(1s, true), ElementsAre("known packet_loss page fires"));
  open.pop_back();
  EXPECT_THAT(step(20s, true), SizeIs(1));
  EXPECT_THAT(step(10s, true),
              ElementsAre("known packet_loss page fires", "lasting packet_loss page fires"));
}

TEST_F(Alerts, InAStormPagesGoFirst) {
  for (size_t at = 0; at < AlertBook::kMostFiring; ++at) add(fmt::format("t{}", at), "ticket");
  step();
  add("a", "page");
  EXPECT_EQ(step().at(0), "a packet_loss page fires");
  EXPECT_EQ(book.left_out(), 1);
}

TEST(AlertSettingsFile, MistakesAreNamedAndNoPasswordIsQuoted) {
  const testing::Scratch scratch;
  scratch.write("two-lines", "a\nb\n");
  for (const auto& [yaml, cause] : std::map<std::string, std::string>{
           {"{}", "urls"},
           {"urls: []", "from 1 to 16"},
           {"urls: [am:9093]", "such as https://"},
           {"urls: ['http://me:hunter2@am']", "no spaces, password or query"},
           {"urls: ['http://am', 'http://am/']", "twice"},
           {"{urls: ['http://am'], severities: [urgent]}", "urgent"},
           {"{urls: ['http://am'], labels: {a-b: c}}", "cannot name a label"},
           {"{urls: ['http://am'], labels: {severity: c}}", "fabricscope's own"},
           {"{urls: ['http://am'], user: me}", "needs its password"},
           {"{urls: ['http://am'], secret_file: two-lines}", "one line"}}) {
    const std::string error =
        testing::error_of(read_yaml(yaml, "analyzer.yaml", [&](const YamlValue& it) {
          read_alert_settings(it, scratch.path());
        }));
    EXPECT_THAT(error, HasSubstr(cause)) << yaml;
    EXPECT_THAT(error, ::testing::Not(HasSubstr("hunter2")));
  }
}

}  // namespace
}  // namespace fabricscope::analyzer
