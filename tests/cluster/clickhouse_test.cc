#include "collector/cluster/inbox.h"
#include "collector/store/clickhouse_terms.h"
#include "tests/store/store_suite.h"

namespace fabricscope::testing {
namespace {

using namespace collector;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Nothing without the server that with_clickhouse.py runs.
std::optional<ClickHouseSettings> new_database() {
  const char* url = ::secure_getenv("FABRICSCOPE_TEST_CLICKHOUSE");
  if (url == nullptr) return std::nullopt;
  return ClickHouseSettings{.url = url, .database = fmt::format("test_{:x}", random_id())};
}

StoreEngine::Opener create_in_clickhouse(const std::filesystem::path& /*scratch*/) {
  const auto settings = new_database();
  if (!settings) return nullptr;
  return
      [given = *settings] { return Result<std::unique_ptr<Store>>(open_clickhouse_store(given)); };
}

INSTANTIATE_TEST_SUITE_P(ClickHouse, AnyStore,
                         ::testing::Values(StoreEngine{"ClickHouse", create_in_clickhouse}));

class SharedLog : public ::testing::Test {
 protected:
  void SetUp() override {
    const auto made = new_database();
    if (!made) GTEST_SKIP() << "there is no ClickHouse";
    settings = *made;
    server = ClickHouse(settings, 60s);
    must(server.prepare());
  }

  // As a collector opens it.
  std::unique_ptr<ClickHouseStore> take_over() {
    const uint64_t term = must(latest_term(server)) + 1;
    EXPECT_TRUE(must(claim_term(server, {.term = term, .id = term})));
    return must(ClickHouseStore::open(ClickHouse(settings, 60s), term, true));
  }

  void write_all(ClickHouseStore& store) {
    for (; const auto write = store.next_write(); store.on_written()) {
      ASSERT_TRUE(must(send_write(server, *write)));
      must(drop_what_it_frees(server, *write));
    }
  }

  std::unique_ptr<ClickHouseStore> begun() {
    auto store = take_over();
    add_partition(*store, kStart);
    must(store->append({report_record("a", 1)}));
    write_all(*store);
    return store;
  }

  uint64_t count(const std::string& table) {
    return must(server.number("SELECT count() FROM " + table));
  }

  ClickHouseSettings settings;
  ClickHouse server{{}, 0s};
};

TEST_F(SharedLog, AWriteThatLandsAfterATakeoverIsVoid) {
  const auto frozen = begun();
  must(frozen->append({report_record("a", 2), report_record("late", 1)}));
  const auto successor = take_over();
  EXPECT_FALSE(must(send_write(server, *frozen->next_write())));
  add_partition(*successor, kStart + 1min);
  EXPECT_EQ(must(successor->append({report_record("a", 2)})).reports, 1U);
  write_all(*successor);
  EXPECT_FALSE(must(send_write(server, *frozen->next_write())));

  const WholeLog live = read_whole(*successor);
  const WholeLog later = read_whole(*take_over());
  EXPECT_THAT(later.report_keys(), ElementsAre("a/10/1", "a/10/2"));
  EXPECT_EQ(later.gaps, 0);
  ASSERT_EQ(later.records.size(), live.records.size());
  for (size_t at = 0; at < live.records.size(); ++at)
    EXPECT_EQ(later.records[at].SerializeAsString(), live.records[at].SerializeAsString());
}

TEST_F(SharedLog, AWriteThatLandedUnheardCountsOnceWithItsPlacesInTheInbox) {
  const auto killed = begun();
  must(killed->append({report_record("a", 2)}));
  must(killed->keep_inbox_places({{7, 3}}));
  for (int tries = 0; tries < 2; ++tries) must(send_write(server, *killed->next_write()));
  const auto successor = take_over();
  EXPECT_EQ(successor->inbox_places(), (InboxPlaces{{7, 3}}));
  EXPECT_EQ(must(successor->append({report_record("a", 2)})).duplicates, 1U);
  EXPECT_THAT(read_whole(*successor).report_keys(), ElementsAre("a/10/1", "a/10/2"));
}

TEST_F(SharedLog, AWriteThatIsCutShortBetweenRowsCountsForNothing) {
  const auto killed = begun();
  must(killed->append({noise_record(1'100'000, 1), noise_record(10, 2)}));
  const std::string rows = killed->next_write()->inserts.back().second;
  RowReader first(rows);
  RowWriter cut;
  for (int column = 0; column < 5; ++column) cut.number(first.number());
  cut.text(first.text()).number(0).text("").text("");
  must(server.insert("log", cut.take()));
  const auto successor = take_over();
  EXPECT_EQ(must(successor->append({noise_record(10, 1)})).reports, 1U);
  write_all(*successor);
  EXPECT_THAT(read_whole(*take_over()).report_keys(), ElementsAre("a/10/1", "noisy/10/2"));
}

TEST_F(SharedLog, AReportMayComeAfterALaterOne) {
  const auto store = begun();
  must(store->append({report_record("a", 3)}));
  write_all(*store);
  const Appended appended =
      must(take_over()->append({report_record("a", 2), report_record("a", 3)}));
  EXPECT_EQ(appended.reports, 1U);
  EXPECT_EQ(appended.duplicates, 1U);
}

TEST_F(SharedLog, NoTwoWinOneTermAndNobodyAnEarlierOne) {
  EXPECT_TRUE(must(claim_term(server, {.term = 2, .id = 1})));
  EXPECT_FALSE(must(claim_term(server, {.term = 2, .id = 2})));
  EXPECT_FALSE(must(claim_term(server, {.term = 1, .id = 3})));
  EXPECT_TRUE(must(claim_term(server, {.term = 3, .id = 2})));
}

TEST_F(SharedLog, ADroppedPartitionLeavesClickHouseAndADamagedBlockIsAGap) {
  auto store = begun();
  for (const int minutes : {10, 20}) add_partition(*store, kStart + minutes * 1min);
  must(store->drop_oldest());
  write_all(*store);
  EXPECT_EQ(count("log WHERE last_cursor <= 3"), 0U);
  must(server.execute(
      "INSERT INTO log SELECT segment, serial, first_cursor, last_cursor, size, 'rot', "
      "closes, marks, fleet FROM log WHERE last_cursor = 5 AND size > 0"));
  must(server.execute("OPTIMIZE TABLE log FINAL"));
  store = take_over();
  const WholeLog log = read_whole(*store, 3);
  EXPECT_EQ(log.gaps, 1);
  EXPECT_EQ(log.records.size(), 2U);
  EXPECT_EQ(store->state().damaged_blocks, 1U);
}

TEST_F(SharedLog, TheFleetsBookReachesFollowersAndSuccessorsAsText) {
  const std::string name = "x'); DROP TABLE log; --\\\n\t";
  const auto store = begun();
  FleetTail tail;
  EXPECT_TRUE(must(tail.read(server)).at(0).whole());
  stored::Fleet change;
  (*change.mutable_enrolments())[name].set_state(2);
  must(store->keep_fleet(change));
  EXPECT_THAT(must(tail.read(server)), IsEmpty());
  write_all(*store);
  EXPECT_EQ(must(tail.read(server)).at(0).enrolments().at(name).state(), 2U);
  EXPECT_EQ(take_over()->fleet().enrolments().at(name).state(), 2U);
  must(sign(server, {9, 9, "x'); --\\", kStart}));
  EXPECT_EQ(must(read_members(server, kStart)).at(0).name, "x'); --\\");
}

TEST_F(SharedLog, ALaterSchemaIsRefused) {
  must(server.insert("versions", RowWriter().number(99).take()));
  EXPECT_THAT(error_of(open_clickhouse_store(settings)), HasSubstr("schema version 99"));
  EXPECT_EQ(count("members"), 0U);
}

class Inbox : public SharedLog {
 protected:
  void put(InboxWriter& writer, int64_t received_us) {
    stored::InboxBlock::Entry entry;
    entry.set_received_us(received_us);
    InboxLoad load;
    load.add(entry);
    must(writer.write(server, load));
  }

  std::vector<int64_t> drain(Time now, size_t page_bytes = 1) {
    std::vector<int64_t> times;
    for (const InboxPage& page : must(reader.look(server, now, places, page_bytes))) {
      for (const auto& it : must(InboxReader::read(server, page)).entries)
        times.push_back(it.received_us());
      for (const auto& [writer, block] : page.through) places[writer] = block;
    }
    return times;
  }

  InboxReader reader;
  InboxPlaces places;
  InboxWriter one;
  InboxWriter other;
};

TEST_F(Inbox, GivesEachEntryOnceThoughItIsOlderThanThoseThatWereRead) {
  put(one, 10);
  put(other, 20);
  put(one, 30);
  EXPECT_THAT(drain(kStart), ElementsAre(10, 20, 30));
  put(other, 5);
  put(other, 4);
  put(one, 40);
  EXPECT_THAT(drain(kStart), ElementsAre(5, 4, 40));
  put(one, 60);
  put(other, 50);
  EXPECT_THAT(drain(kStart, 1 << 20), ElementsAre(50, 60));
  EXPECT_THAT(drain(kStart), IsEmpty());
}

TEST_F(Inbox, AWriterIsDroppedOnlyWhenItIsOverAndReadToItsEnd) {
  put(one, 10);
  drain(kStart);
  drain(kStart);
  drain(kStart + InboxReader::kDropWritersAfter);
  EXPECT_EQ(count("inbox"), 1U);
  put(one, 20);
  EXPECT_THAT(drain(kStart + 1h), ElementsAre(20));
  EXPECT_THAT(drain(kStart + 1h), IsEmpty());
  EXPECT_EQ(count("inbox"), 0U);
  EXPECT_THAT(places, IsEmpty());
}

}  // namespace
}  // namespace fabricscope::testing
