#include "tests/store/store_suite.h"

#include "collector/store/block.h"

namespace fabricscope::testing {
namespace {

using ::testing::ElementsAre;

TEST_P(AnyStore, KeepsItsIdentityAndTakesNothingBeforeAPartition) {
  const std::string id = store->log_id();
  const std::string secret = store->probe_key().secret();
  EXPECT_FALSE(id.empty());
  EXPECT_EQ(secret.size(), 16U);
  EXPECT_FALSE(store->append({tick_record()}));
  reopen();
  EXPECT_EQ(store->log_id(), id);
  EXPECT_EQ(store->probe_key().secret(), secret);
  const wire::LogBatch empty = must(store->read(store->rewind(0, 6min), 1 << 20));
  EXPECT_EQ(empty.log_id(), id);
  EXPECT_EQ(empty.head(), 0U);
  EXPECT_EQ(empty.records_size(), 0);
}

TEST_P(AnyStore, GivesTheSameRecordsLiveAndAfterARestart) {
  add_partition(*store, kStart);
  std::vector<wire::Record> given;
  given.reserve(20);
  for (int agent = 0; agent < 20; ++agent)
    given.push_back(report_record(fmt::format("gpu-{}", agent), 1, 128));
  // As from a newer agent.
  wire::Report& report = *given[3].mutable_report()->mutable_report();
  ASSERT_TRUE(report.MergeFromString("\xc2\x3e\x05later\xc8\x3e\x2a"));
  report.add_nics()->set_timestamps(static_cast<wire::NicReport::Timestamps>(9));
  const uint64_t before = store->head();
  EXPECT_EQ(must(store->append(given)).reports, given.size());

  for (const char* when : {"live", "after a restart"}) {
    const WholeLog log = read_whole(*store, before);
    ASSERT_EQ(log.records.size(), given.size()) << when;
    for (size_t at = 0; at < given.size(); ++at) {
      wire::Record expected = given[at];
      collector::coarsen_delays(expected);
      expected.set_cursor(before + at + 1);
      EXPECT_EQ(log.records[at].SerializeAsString(), expected.SerializeAsString()) << when;
    }
    EXPECT_EQ(log.gaps, 0);
    reopen();
  }
}

TEST_P(AnyStore, StoresAReportOnceHoweverOftenItComes) {
  add_partition(*store, kStart);
  const auto first = must(store->append({report_record("a", 1), report_record("a", 1)}));
  EXPECT_EQ(first.reports, 1U);
  EXPECT_EQ(first.duplicates, 1U);
  add_partition(*store, kStart + 10min);
  must(store->append({report_record("a", 2), report_record("b", 1)}));
  reopen();
  add_partition(*store, kStart + 11min);
  const auto again =
      must(store->append({report_record("a", 1), report_record("a", 2), report_record("b", 1),
                          report_record("a", 1, 0, 11), report_record("a", 3)}));
  EXPECT_EQ(again.reports, 2U);
  EXPECT_EQ(again.duplicates, 3U);
  EXPECT_THAT(read_whole(*store).report_keys(),
              ElementsAre("a/10/1", "a/10/2", "b/10/1", "a/11/1", "a/10/3"));
}

TEST_P(AnyStore, RemembersAReportThatRetentionHasDropped) {
  add_partition(*store, kStart);
  must(store->append({report_record("a", 1)}));
  for (const Duration after : {10min, 20min, 30min}) add_partition(*store, kStart + after);
  ASSERT_TRUE(must(store->drop_oldest()));
  EXPECT_EQ(must(store->append({report_record("a", 1), tick_record()})).duplicates, 1U);
  reopen();
  add_partition(*store, kStart + 40min);
  EXPECT_EQ(must(store->append({report_record("a", 1)})).duplicates, 1U);
}

TEST_P(AnyStore, ReadsFromAnyCursorInBatchesOfAboutTheSizeAskedFor) {
  add_partition(*store, kStart);
  std::vector<wire::Record> large;
  for (uint32_t seed = 0; seed < 50; ++seed) large.push_back(noise_record(100'000, seed));
  must(store->append(large));
  reopen();
  ASSERT_EQ(store->head(), 52U);
  for (const uint64_t after : {0, 1, 2, 12, 13, 14, 51}) {
    const wire::LogBatch batch = must(store->read(after, 1));
    ASSERT_GT(batch.records_size(), 0);
    EXPECT_EQ(batch.records(0).cursor(), after + 1);
    EXPECT_LT(batch.ByteSizeLong(), 2U << 20);
    EXPECT_EQ(batch.head(), 52U);
    EXPECT_FALSE(batch.has_gap());
  }
  EXPECT_EQ(read_whole(*store, 0, 250'000).records.size(), 52U);
  EXPECT_EQ(must(store->read(52, 1)).records_size(), 0);
  EXPECT_EQ(must(store->read(~uint64_t{0}, 1)).records_size(), 0);
}

TEST_P(AnyStore, RewindsToTheStartOfAPartition) {
  for (const Duration after : {0min, 10min, 20min, 30min}) add_partition(*store, kStart + after);
  reopen();
  const auto time_after = [&](uint64_t cursor) {
    const wire::Record first = must(store->read(cursor, 1)).records(0);
    EXPECT_TRUE(first.has_topology());
    return from_micros(first.at_us()) - kStart;
  };
  EXPECT_EQ(time_after(store->rewind_to(kStart - 1h)), 0min);
  EXPECT_EQ(time_after(store->rewind_to(kStart + 19min)), 10min);
  EXPECT_EQ(time_after(store->rewind_to(kStart + 1h)), 30min);
  EXPECT_EQ(time_after(store->rewind(store->head(), 0min)), 30min);
  EXPECT_EQ(time_after(store->rewind(store->head(), 2min)), 20min);
  EXPECT_EQ(time_after(store->rewind(store->head() - 2, 11min)), 0min);
}

TEST_P(AnyStore, APartitionCountsOnlyOnceItIsComplete) {
  add_partition(*store, kStart);
  must(store->begin_partition(kStart + 10min, {topology_record(1)}));
  must(store->append({report_record("a", 1)}));
  for (int restarts = 0; restarts < 2; ++restarts) {
    EXPECT_EQ(store->rewind(store->head(), 0min), 0U);
    EXPECT_FALSE(must(store->drop_oldest()));
    EXPECT_THAT(read_whole(*store).report_keys(), ElementsAre("a/10/1"));
    reopen();
  }
  const uint64_t before = store->head();
  must(store->begin_partition(kStart + 11min, {topology_record(1)}));
  must(store->append({report_record("a", 1), tick_record()}));
  must(store->complete_partition());
  EXPECT_EQ(store->rewind(store->head(), 0min), before);
  EXPECT_THAT(store->partition_starts(), ElementsAre(kStart, kStart + 11min));
  EXPECT_THAT(read_whole(*store).report_keys(), ElementsAre("a/10/1"));
}

TEST_P(AnyStore, TellsAReaderWhoseRecordsWereDropped) {
  add_partition(*store, kStart);
  must(store->append({noise_record(200'000, 1)}));
  const uint64_t last_dropped = store->head();
  add_partition(*store, kStart + 10min);
  const collector::StoreState before = store->state();
  EXPECT_EQ(before.partitions, 2U);
  EXPECT_EQ(before.oldest, kStart);
  EXPECT_GT(before.bytes, 200'000U);
  EXPECT_LT(before.newest_bytes, 10'000U);

  EXPECT_TRUE(must(store->drop_oldest()));
  EXPECT_FALSE(must(store->drop_oldest()));
  for (int restarts = 0; restarts < 2; ++restarts) {
    EXPECT_EQ(store->state().oldest, kStart + 10min);
    EXPECT_LT(store->state().bytes, before.bytes - 190'000);
    for (const uint64_t after : {uint64_t{0}, uint64_t{1}, last_dropped - 1, last_dropped}) {
      const wire::LogBatch batch = must(store->read(after, 1));
      EXPECT_EQ(batch.records(0).cursor(), last_dropped + 1);
      EXPECT_EQ(batch.has_gap(), after != 0 && after != last_dropped) << after;
    }
    reopen();
  }
}

TEST_P(AnyStore, TopologiesOutlastThePartitionsThatUsedThem) {
  Time at = kStart;
  for (const uint64_t version : {3, 3, 50, 3}) add_partition(*store, at += 10min, version);
  for (int dropped = 0; dropped < 3; ++dropped) ASSERT_TRUE(must(store->drop_oldest()));
  reopen();
  const auto spells = must(store->topologies());
  ASSERT_EQ(spells.size(), 3U);
  EXPECT_EQ(spells[1].version, 50U);
  EXPECT_EQ(spells[1].since, kStart + 30min);
  EXPECT_EQ(spells[1].devices, 50U);
  EXPECT_EQ(spells[2].since, kStart + 10min);
  EXPECT_EQ(must(store->topology(50)).SerializeAsString(),
            topology_record(50).topology().SerializeAsString());
}

TEST_P(AnyStore, KeepsOnlyTheLastSightings) {
  EXPECT_EQ(must(store->sightings()).ByteSizeLong(), 0U);
  for (const size_t surveys : {2, 1, 0}) {
    stored::Sightings seen;
    for (size_t at = 0; at < surveys; ++at) seen.add_surveys();
    must(store->keep_sightings(seen));
    reopen();
    EXPECT_EQ(must(store->sightings()).SerializeAsString(), seen.SerializeAsString());
  }
}

}  // namespace
}  // namespace fabricscope::testing
