#include <sys/wait.h>

#include <csignal>
#include <set>

#include "common/base/files.h"
#include "common/sqlite/faults.h"
#include "tests/store/store_suite.h"

namespace fabricscope::testing {
namespace {

using collector::open_sqlite_store;
using ::testing::AllOf;
using ::testing::HasSubstr;

StoreEngine::Opener open_in(const std::filesystem::path& folder) {
  return [folder] { return open_sqlite_store(folder / "collector.db"); };
}

INSTANTIATE_TEST_SUITE_P(Sqlite, AnyStore, ::testing::Values(StoreEngine{"SQLite", open_in}));

class SqliteFile : public ::testing::Test {
 protected:
  static constexpr size_t kPage = 4096;

  // Leaves it closed, with a partition of `count` reports, each in a block of its own.
  void fill(uint32_t count, size_t bytes) const {
    const auto store = must(open_sqlite_store(path));
    add_partition(*store, kStart);
    for (uint32_t seed = 0; seed < count; ++seed) must(store->append({noise_record(bytes, seed)}));
    must(store->append({tick_record()}));
  }

  // Where the file has that part of a report's noise.
  size_t offset_of(uint32_t seed, size_t within) const {
    const std::string noise = noise_record(within + 16, seed).report().report().traces(0).hops(0);
    return must(read_file(path)).find(noise.substr(within));
  }

  void overwrite(size_t offset, const std::string& bytes) const {
    std::string content = must(read_file(path));
    scratch.write("collector.db", content.replace(offset, bytes.size(), bytes));
  }

  // Returns how many reports are left, having checked that the store is of use.
  size_t survivors() const {
    const auto store = must(open_sqlite_store(path));
    const WholeLog log = read_whole(*store);
    EXPECT_EQ(log.gaps, 1);
    EXPECT_TRUE(log.records.back().has_tick());
    EXPECT_EQ(read_whole(*store).records.size(), log.records.size());
    EXPECT_EQ(store->state().damaged_blocks, 1U);
    add_partition(*store, kStart + 10min);
    EXPECT_TRUE(must(store->drop_oldest()));
    for (uint64_t sequence = 1; sequence < 4; ++sequence)
      must(store->append({report_record("later", sequence)}));
    EXPECT_EQ(read_whole(*store).report_keys().size(), 3U);
    return log.report_keys().size();
  }

  Scratch scratch;
  const std::filesystem::path path = scratch.path() / "collector.db";
};

TEST_F(SqliteFile, ADamagedBlockIsSkipped) {
  fill(10, 20'000);
  overwrite(offset_of(4, 9'000), "rot");
  EXPECT_EQ(survivors(), 9U);
}

TEST_F(SqliteFile, ABrokenChainOfPagesCostsOneBlock) {
  fill(10, 20'000);
  overwrite(offset_of(4, 9'000) / kPage * kPage, "\x7f\xff\xff\xff");
  EXPECT_EQ(survivors(), 9U);
}

TEST_F(SqliteFile, ALostPageCostsOnlyItsOwnBlocks) {
  fill(60, 500);
  overwrite(offset_of(30, 100) / kPage * kPage, std::string(kPage, 0));
  EXPECT_THAT(survivors(), AllOf(::testing::Ge(60 - kPage / 500), ::testing::Lt(60U)));
}

TEST_F(SqliteFile, OneThatCannotBeOpenedIsNamedCountedAndLeftAsItIs) {
  fill(3, 20'000);
  const std::string sound = must(read_file(path));
  const auto counted = [] {
    return sqlite::fault_counts().at("collector.db")[static_cast<size_t>(sqlite::Fault::kDamaged)];
  };
  for (const std::string& damaged : {"not a database" + sound, sound.substr(0, sound.size() / 2),
                                     sound.substr(0, 100) + std::string(sound.size() - 100, 'x')}) {
    scratch.write("collector.db", damaged);
    const uint64_t before = counted();
    EXPECT_THAT(error_of(open_sqlite_store(path)),
                AllOf(HasSubstr("collector.db is damaged"), HasSubstr("--restore")));
    EXPECT_GT(counted(), before);
    EXPECT_EQ(must(read_file(path)), damaged);
  }
}

TEST_F(SqliteFile, CursorsThatAreSkippedAreAGapToEveryReader) {
  fill(2, 100);
  must(open_sqlite_store(path, 1'000'000));
  const auto store = must(open_sqlite_store(path, 1'000));
  EXPECT_EQ(read_whole(*store).records.size(), 5U);
  add_partition(*store, kStart + 1h);
  for (const uint64_t after : {5, 6, 500'000}) {
    const wire::LogBatch batch = must(store->read(after, 1));
    EXPECT_TRUE(batch.has_gap());
    EXPECT_EQ(batch.records(0).cursor(), 1'000'001U);
  }
  EXPECT_EQ(read_whole(*store).gaps, 1);
  EXPECT_EQ(store->state().damaged_blocks, 0U);
}

// Sends each of 3,000 agents' reports from `round` on, and writes a byte as each round is stored.
[[noreturn]] void store_until_killed(const std::filesystem::path& path, uint64_t round, int pipe) {
  try {
    const auto store = must(open_sqlite_store(path));
    add_partition(*store, kStart);
    for (const uint64_t last = round + 100; round < last; ++round) {
      std::vector<wire::Record> records(3000, report_record("", round));
      for (size_t at = 0; at < records.size(); ++at)
        records[at].mutable_report()->mutable_report()->set_agent(std::to_string(at));
      must(store->append(std::move(records)));
      if (::write(pipe, "x", 1) != 1) break;
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  ::_exit(1);
}

TEST_F(SqliteFile, AKillLosesNoStoredReportAndStoresNoneTwice) {
  uint64_t acknowledged = 0;
  // The longest life passes a checkpoint of the keys.
  for (const int rounds : {2, 3, 26, 4, 3}) {
    std::array<int, 2> ends{};
    ASSERT_EQ(::pipe(ends.data()), 0);
    const Descriptor from_child(ends[0]);
    const pid_t child = ::fork();
    ASSERT_GE(child, 0);
    // As an agent whose last acknowledgement was lost.
    const uint64_t first = std::max<uint64_t>(acknowledged, 1);
    if (child == 0) store_until_killed(path, first, ends[1]);
    ::close(ends[1]);
    char byte = 0;
    int heard = 0;
    while (heard < rounds && ::read(from_child.get(), &byte, 1) == 1) ++heard;
    ::usleep(static_cast<useconds_t>(rounds) * 1000);
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    ASSERT_EQ(heard, rounds);
    acknowledged = first + rounds - 1;
  }
  const auto keys = read_whole(*must(open_sqlite_store(path))).report_keys();
  const std::set<std::string> distinct(keys.begin(), keys.end());
  EXPECT_EQ(distinct.size(), keys.size());
  EXPECT_EQ(keys.size() % 3000, 0U);
  for (uint64_t round = 1; round <= acknowledged; ++round)
    EXPECT_TRUE(distinct.contains(fmt::format("2999/10/{}", round))) << round;
}

}  // namespace
}  // namespace fabricscope::testing
