#include "collector/collector.h"
#include "common/counters/vocabulary.h"
#include "tests/support/scratch.h"

namespace fabricscope::collector {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSubsetOf;
using ::testing::Optional;

constexpr int kPolledSwitches = 300;

Topology a_row_of_switches() {
  Topology topology;
  for (int at = 0; at < kPolledSwitches; ++at)
    topology.add_device(fmt::format("leaf-{}", at), false);
  return topology;
}

class Roster : public ::testing::Test {
 protected:
  void enrol(const std::string& poller, int switches = kPolledSwitches) {
    wire::Registration registration;
    registration.set_agent(poller);
    registration.set_epoch(1);
    for (int at = 0; at < switches; ++at) registration.add_switches(fmt::format("leaf-{}", at));
    testing::must(collector.enrol(now, registration));
    collector.tick(now += 1s);
  }
  static wire::ReportBatch report_from(const std::string& poller) {
    wire::ReportBatch batch;
    wire::Report& report = *batch.add_reports();
    report.set_agent(poller);
    report.set_epoch(1);
    report.set_sequence(1);
    return batch;
  }
  std::vector<std::string> share(const std::string& poller) const {
    return {collector.plan_for(poller)->switches().begin(),
            collector.plan_for(poller)->switches().end()};
  }

  Time now = from_micros(1'790'000'000'000'000);
  Collector collector{a_row_of_switches(), {}, {}, 1};
};

TEST_F(Roster, SharesAreFairAndANewPollerMovesOnlyWhatItTakes) {
  enrol("mgmt-1");
  enrol("mgmt-2");
  const auto before = share("mgmt-1");
  enrol("mgmt-3");
  EXPECT_THAT(share("mgmt-1"), IsSubsetOf(before));
  EXPECT_EQ(share("mgmt-1").size() + share("mgmt-2").size() + share("mgmt-3").size(),
            kPolledSwitches);
  for (const char* poller : {"mgmt-1", "mgmt-2", "mgmt-3"})
    EXPECT_NEAR(static_cast<double>(share(poller).size()), 100, 25);
}

TEST_F(Roster, APollerGetsOnlyWhatItIsSetUpForAndTheTopologyHas) {
  enrol("mgmt-1", kPolledSwitches + 5);
  EXPECT_EQ(share("mgmt-1").size(), kPolledSwitches);
  enrol("mgmt-2", 2);
  EXPECT_THAT(share("mgmt-2"), IsSubsetOf({"leaf-0", "leaf-1"}));
}

TEST_F(Roster, OneThatStopsHandsOverAtOnce) {
  enrol("mgmt-1");
  enrol("mgmt-2");
  wire::ReportBatch farewell = report_from("mgmt-1");
  farewell.mutable_reports(0)->set_stopping(true);
  collector.ingest(now, farewell);
  collector.tick(now += 1s);
  EXPECT_THAT(share("mgmt-1"), IsEmpty());
  EXPECT_EQ(share("mgmt-2").size(), kPolledSwitches);
}

TEST_F(Roster, MalformedCountersAreRefused) {
  wire::ReportBatch batch = report_from("mgmt-1");
  wire::PortPeriod& period = *batch.mutable_reports(0)->add_counters()->add_ports();
  EXPECT_EQ(batch_problem(batch), std::nullopt);
  period.add_keys(MetricKey(Metric::RX_BYTES).code());
  EXPECT_THAT(batch_problem(batch), Optional(HasSubstr("one value for each key")));
  period.set_from_us(-1);
  EXPECT_THAT(batch_problem(batch), Optional(HasSubstr("times of its counters")));
}

}  // namespace
}  // namespace fabricscope::collector
