#include <gmock/gmock.h>

#include "agent/counters/ledger.h"

namespace fabricscope::agent {
namespace {

class LedgerOfSurveys : public ::testing::Test {
 protected:
  using Names = std::vector<std::string>;

  static wire::Survey survey_of(const std::string& device, const std::string& table) {
    wire::Survey survey;
    survey.set_device(device);
    survey.mutable_forwarding()->set_ports(table);
    return survey;
  }

  static Names devices_in(const std::optional<Ledger::News>& news) {
    Names names;
    if (!news) return names;
    EXPECT_TRUE(news->urgent);
    EXPECT_EQ(news->report.switch_name(), "subnet");
    for (const wire::Survey& it : news->report.surveys()) names.push_back(it.device());
    return names;
  }

  Names read(std::vector<wire::Survey> surveys, size_t room = Ledger::kSurveyRoom) {
    now += 60s;
    Reading reading;
    reading.surveys = std::move(surveys);
    return devices_in(ledger.add(now, std::move(reading), room));
  }

  Time now = Time() + 1000h;
  Ledger ledger{"subnet", "infiniband"};
};

TEST_F(LedgerOfSurveys, SendsWhatHasChangedAndRepeatsItEveryFiveMinutes) {
  EXPECT_EQ(read({survey_of("a", "1"), survey_of("b", "1")}), (Names{"a", "b"}));
  EXPECT_EQ(read({survey_of("a", "1"), survey_of("b", "2")}), Names{"b"});
  EXPECT_EQ(read({}), Names{});
  EXPECT_EQ(read({survey_of("a", "1"), survey_of("b", "2")}), Names{});
  EXPECT_EQ(read({survey_of("a", "1"), survey_of("b", "2")}), Names{});
  EXPECT_EQ(read({survey_of("a", "1"), survey_of("b", "2")}), Names{"a"});
  EXPECT_EQ(read({survey_of("a", "1")}), Names{}) << "b is due, but was not seen";
}

TEST_F(LedgerOfSurveys, SpreadsALargeSubnetOverReports) {
  constexpr size_t kTableBytes = 48 << 10;
  std::vector<wire::Survey> surveys;
  Names all;
  for (int number = 0; number < 20; ++number) {
    all.push_back(std::to_string(number));
    surveys.push_back(survey_of(all.back(), std::string(kTableBytes, 'x')));
  }
  Names sent;
  for (Names some = read(surveys); !some.empty(); some = devices_in(ledger.more_surveys(now))) {
    EXPECT_LT((some.size() - 1) * kTableBytes, Ledger::kSurveyRoom);
    sent.insert(sent.end(), some.begin(), some.end());
  }
  EXPECT_EQ(sent, all);
}

TEST_F(LedgerOfSurveys, SendsTheLatestOfAChangeBeforeAnyRepeat) {
  read({survey_of("a", "1"), survey_of("b", "1")});
  now += 5min;
  EXPECT_EQ(read({survey_of("a", "1"), survey_of("b", "1")}, 0), Names{});
  EXPECT_EQ(read({survey_of("b", "2")}, 0), Names{});
  EXPECT_EQ(read({survey_of("b", "3")}, 0), Names{});
  const wire::CounterReport report = ledger.more_surveys(now).value_or(Ledger::News()).report;
  ASSERT_EQ(report.surveys_size(), 2);
  EXPECT_EQ(report.surveys(0).forwarding().ports(), "3");
  EXPECT_EQ(report.surveys(1).device(), "a");
}

}  // namespace
}  // namespace fabricscope::agent
