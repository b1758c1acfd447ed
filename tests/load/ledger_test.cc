#include "tests/load/ledger.h"

#include <gmock/gmock.h>

namespace fabricscope::load {
namespace {

// Of a log that holds these reports of gpu-01, each with ten probes.
Audit::Outcome audit_of(const std::string& ledger, const std::vector<uint64_t>& sequences) {
  Audit audit(parse_ledger(ledger).value());
  for (const uint64_t sequence : sequences) {
    wire::Record record;
    wire::Report& report = *record.mutable_report()->mutable_report();
    report.set_agent("gpu-01");
    report.set_epoch(7);
    report.set_sequence(sequence);
    report.add_delivered(10);
    audit.take(record);
  }
  return audit.outcome();
}

TEST(Audit, AcceptsAnyOrderAndReportsWhoseAcknowledgementWasLost) {
  EXPECT_TRUE(audit_of("gpu-01 7 3 30\n", {2, 1, 3, 4}).is_sound());
}

TEST(Audit, FindsWhatIsLostStoredTwiceOrAltered) {
  EXPECT_THAT(audit_of("gpu-01 7 3 30\n", {1, 2}).examples,
              ::testing::ElementsAre("gpu-01, epoch 7: report 3 is lost"));
  EXPECT_EQ(audit_of("gpu-01 7 3 30\n", {}).lost, 3);
  EXPECT_EQ(audit_of("gpu-01 7 3 30\n", {1, 2, 2, 3}).twice, 1);
  EXPECT_EQ(audit_of("gpu-01 7 3 31\n", {1, 2, 3}).altered, 1);
}

TEST(Audit, FindsAGapInTheReportsOfAnAgentThatKeepsNoLedger) {
  EXPECT_TRUE(audit_of("", {1, 2, 3}).is_sound());
  EXPECT_EQ(audit_of("", {1, 3}).lost, 1);
  EXPECT_FALSE(parse_ledger("gpu-01 seven\n"));
}

}  // namespace
}  // namespace fabricscope::load
