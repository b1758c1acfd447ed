#include "analyzer/cli/replay.h"

#include "analyzer/cli/render.h"
#include "tests/support/cluster.h"

namespace fabricscope::testing {
namespace {

api::Incidents replay_of(const wire::LogBatch& log, Time from, Time to) {
  constexpr int kRecordsPerBatch = 97;
  cli::Replay replay(from, to);
  for (int next = 0; !replay.done();) {
    wire::LogBatch batch;
    batch.set_log_id(log.log_id());
    batch.set_head(log.records().rbegin()->cursor());
    while (next < log.records_size() && batch.records_size() < kRecordsPerBatch) {
      *batch.add_records() = log.records(next++);
    }
    must(replay.take(std::move(batch)));
  }
  return replay.conclude();
}

TEST(Replay, ShowsTheLiveIncidentAsItStoodAtTheEndOfThePeriod) {
  Cluster cluster;
  cluster.run_for(60s);
  const Time broken = cluster.now();
  cluster.break_link("leaf-0:swp49", 0.1);
  ASSERT_LT(cluster.run_until_incident(60s), 60s);
  const api::Incident opened = cluster.open().at(0);
  const Time healed = cluster.now();
  cluster.heal();
  ASSERT_LT(cluster.run_until_resolved(300s), 300s);
  const Time resolved = cluster.now();
  cluster.run_for(80s);

  const api::Incidents during = replay_of(cluster.log(), broken, healed);
  EXPECT_EQ(during.verdict(), "incidents");
  ASSERT_EQ(during.incidents_size(), 1);
  EXPECT_EQ(during.incidents(0).DebugString(), opened.DebugString());
  EXPECT_THAT(cli::render_replay(during), ::testing::HasSubstr(opened.id()));

  const api::Incidents whole = replay_of(cluster.log(), kStart, cluster.now());
  ASSERT_EQ(whole.incidents_size(), 1);
  EXPECT_EQ(whole.incidents(0).DebugString(), cluster.all().at(0).DebugString());
  EXPECT_THAT(whole.summary(), ::testing::Not(::testing::HasSubstr("only part")));

  EXPECT_EQ(replay_of(cluster.log(), kStart, broken).verdict(), "no_fault_found");
  EXPECT_EQ(replay_of(cluster.log(), resolved + 2s, cluster.now()).verdict(), "no_fault_found");
}

TEST(Replay, SaysWhatTheStoreLacks) {
  Cluster cluster;
  cluster.run_for(60s);
  cluster.break_link("leaf-0:swp49", 0.1);
  ASSERT_LT(cluster.run_until_incident(60s), 60s);

  for (const Time from : {kStart - 2h, kStart + 1h}) {
    const api::Incidents outside = replay_of(cluster.log(), from, from + 1h);
    EXPECT_EQ(outside.verdict(), "no_evidence");
    EXPECT_THAT(outside.incidents(), ::testing::IsEmpty());
  }
  const api::Incidents part = replay_of(cluster.log(), kStart - 1h, kStart + 50s);
  EXPECT_EQ(part.verdict(), "no_fault_found");
  EXPECT_THAT(part.summary(), ::testing::HasSubstr("covers only part"));
  EXPECT_THAT(part.summary(), ::testing::HasSubstr("no report from " + format_time(kStart - 1h)));
}

TEST(Replay, RemembersLossThatNothingExplainedEarlyInThePeriod) {
  Cluster cluster;
  cluster.run_for(60s);
  for (const PortId nic : cluster.topology.nics()) {
    cluster.break_link(cluster.topology.port_name(nic), 0.5);
  }
  cluster.run_for(500ms);
  cluster.heal();
  cluster.run_for(150s);
  ASSERT_THAT(cluster.all(), ::testing::IsEmpty());
  EXPECT_EQ(replay_of(cluster.log(), kStart, cluster.now()).verdict(), "unexplained_loss");
}

}  // namespace
}  // namespace fabricscope::testing
