#include "agent/delivery/spool.h"

#include "agent/delivery/reports.h"
#include "agent/delivery/sealed_file.h"
#include "agent/delivery/state_file.h"
#include "common/base/files.h"
#include "common/counters/vocabulary.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using testing::kStart;
using testing::must;

// The host booted an hour before the first report.
const ClockMark kMark{1, kStart - 1h, kStart - 1h};

wire::Report healthy(uint64_t sequence, uint64_t epoch = 1) {
  wire::Report made;
  made.set_epoch(epoch);
  made.set_sequence(sequence);
  made.set_start_us(to_micros(kStart + 10s * sequence));
  made.set_end_us(to_micros(kStart + 10s * (sequence + 1)));
  made.add_delivered(100);
  made.add_nics()->set_listening_since_us(to_micros(kStart));
  return made;
}

wire::Report lossy(uint64_t sequence) {
  wire::Report made = healthy(sequence);
  made.add_troubles()->add_lost()->set_sequence(5);
  return made;
}

std::vector<uint64_t> sequences(Spool& spool) {
  std::vector<uint64_t> found;
  const wire::ReportBatch batch = spool.next_batch(kMark);
  for (const wire::Report& it : batch.reports()) found.push_back(it.sequence());
  return found;
}

class Spooling : public ::testing::Test {
 protected:
  void keep(const wire::Report& report, const ClockMark& mark = kMark) {
    spool.push(report, mark);
    spool.persist(Time::max());
  }
  void restart(SpoolLimits limits = {}) { spool = Spool(folder, limits); }
  static std::string name_of(uint64_t sequence, const char* ending) {
    return fmt::format("spool/{:020}-{:020}{}.report", 1, sequence, ending);
  }
  Time first_end(const ClockMark& now) {
    return from_micros(spool.next_batch(now).reports(0).end_us());
  }

  const testing::Scratch scratch;
  const std::filesystem::path folder = scratch.path() / "spool";
  Spool spool{folder};
};

TEST_F(Spooling, KeepsReportsInOrderAcrossARestartUntilAcknowledged) {
  for (const uint64_t sequence : {8, 9, 10}) keep(healthy(sequence));
  spool.acknowledge(healthy(8));
  restart();
  EXPECT_EQ(spool.last_epoch(), 1U);
  keep(healthy(1, 2));
  EXPECT_THAT(sequences(spool), ElementsAre(9, 10, 1));
  spool.acknowledge(healthy(1, 2));
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  EXPECT_EQ(spool.counts().dropped() + spool.bytes(), 0U);
}

TEST_F(Spooling, LeavesTheDiskAloneUntilAReportHasWaited) {
  spool.push(healthy(2), kMark);
  spool.persist(kStart);
  EXPECT_THAT(sequences(spool), ElementsAre(2));
  spool.acknowledge(healthy(2));
  spool.persist(Time::max());
  EXPECT_FALSE(std::filesystem::exists(folder));
}

TEST_F(Spooling, ShedsHealthyReportsThenTheirContextThenTrouble) {
  for (uint64_t sequence = 2; sequence <= 40; ++sequence)
    keep(sequence == 9 || sequence == 26 ? lossy(sequence) : healthy(sequence));
  restart({.reports = 20});
  EXPECT_THAT(sequences(spool), ElementsAre(6, 7, 8, 9, 10, 11, 12, 18, 23, 24, 25, 26, 27, 28, 29,
                                            30, 36, 38, 39, 40));
  restart({.bytes = 3 * 4096});
  EXPECT_THAT(sequences(spool), ElementsAre(9, 26, 40));
  keep(lossy(41));
  keep(lossy(42));
  EXPECT_THAT(sequences(spool), ElementsAre(26, 41, 42));
  EXPECT_EQ(spool.counts().shed[2], 1U);
}

TEST_F(Spooling, NeverSendsAFileThatHasChangedOrBeenCut) {
  keep(lossy(2));
  const std::string name = name_of(2, "-trouble");
  const std::string good = must(read_file(scratch.path() / name));
  for (size_t at = 0; at < good.size(); ++at) {
    EXPECT_FALSE(unseal(good.substr(0, at))) << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string changed = good;
      changed[at] = static_cast<char>(changed[at] ^ 1 << bit);
      EXPECT_FALSE(unseal(changed)) << at;
    }
  }
  keep(healthy(3));
  // It would pass for a report.
  scratch.write(name, lossy(2).SerializeAsString());
  EXPECT_THAT(sequences(spool), ElementsAre(3));
  EXPECT_EQ(spool.counts().damaged, 1U);
  EXPECT_FALSE(spool.holds_trouble());
}

TEST_F(Spooling, VouchesForNothingBeforeReceiptsThatItHasLost) {
  const auto vouches = [&](int position) {
    return from_micros(spool.next_batch(kMark).reports(position).nics(0).listening_since_us());
  };
  for (const wire::Report& it : {healthy(2), lossy(3), healthy(4)}) keep(it);
  EXPECT_EQ(vouches(2), kStart);
  scratch.write(name_of(3, "-trouble"), "");
  EXPECT_EQ(vouches(0), kStart);
  EXPECT_EQ(vouches(1), kStart + 40s);
  restart();
  EXPECT_EQ(vouches(1), kStart + 40s);
  spool.acknowledge(healthy(4));
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  keep(healthy(5));
  restart();
  EXPECT_EQ(vouches(0), kStart + 40s);
}

TEST_F(Spooling, ReadsFilesFromBeforeChecksums) {
  scratch.write(name_of(2, ""), healthy(2).SerializeAsString());
  restart();
  EXPECT_THAT(sequences(spool), ElementsAre(2));
}

TEST_F(Spooling, FallsBackOnBoundedMemoryAndThenRecovers) {
  scratch.write("spool", "in the way");
  restart({.bytes_in_memory = 1000});
  keep(lossy(2));
  for (uint64_t sequence = 3; sequence < 100; ++sequence) keep(healthy(sequence));
  EXPECT_THAT(spool.problem(), ::testing::HasSubstr(folder.string()));
  EXPECT_GT(spool.counts().write_failures, 0U);
  EXPECT_LT(spool.size(), 20U);
  const std::vector<uint64_t> kept = sequences(spool);
  EXPECT_EQ(kept.front(), 2U);
  std::filesystem::remove(folder);
  spool.persist(Time::max());
  EXPECT_EQ(spool.problem(), "");
  restart();
  EXPECT_EQ(sequences(spool), kept);
}

TEST_F(Spooling, PlacesAnEarlierRunByTheUptimeWhateverTheClockDid) {
  keep(healthy(2));
  restart();
  EXPECT_EQ(first_end({1, kMark.clock_origin - 100h, kMark.wall_origin + 7h}), kStart + 30s - 100h);
}

TEST_F(Spooling, PlacesAnEarlierBootByItsLastWordOfTheWallClock) {
  // Its clock was a day slow at first, and was then set.
  keep(healthy(2));
  keep(healthy(3), {1, kMark.clock_origin, kMark.wall_origin + 24h});
  restart();
  EXPECT_EQ(first_end({2, kStart + 25h, kStart + 25h}), kStart + 24h + 30s);
  // A clock that has come back far behind still puts them before this boot.
  EXPECT_EQ(first_end({2, kStart - 900h, kStart - 900h}), kStart - 900h - 10s);
}

TEST(Reports, HaveTroubleIfAnyPartDoes) {
  const auto with_count = [](Metric::Id metric) {
    wire::Report made = healthy(2);
    wire::PortPeriod& period = *made.add_counters()->add_ports();
    period.add_keys(MetricKey(metric).code());
    period.add_counts(1);
    return made;
  };
  EXPECT_FALSE(has_trouble(with_count(Metric::RX_BYTES)));
  EXPECT_TRUE(has_trouble(with_count(Metric::RX_CRC_ERRORS)));
  wire::Report report = healthy(2);
  report.add_receipts();
  EXPECT_TRUE(has_trouble(report));
  report = healthy(2);
  report.mutable_nics(0)->set_listening_since_us(report.end_us());
  EXPECT_TRUE(has_trouble(report));
}

// A time that a later change adds to a report must be shifted too.
// NOLINTNEXTLINE(misc-no-recursion): as deep as messages nest.
void expect_times(google::protobuf::Message& message, std::optional<int64_t> expected) {
  const auto& reflection = *message.GetReflection();
  for (int at = 0; at < message.GetDescriptor()->field_count(); ++at) {
    const auto* field = message.GetDescriptor()->field(at);
    if (field->cpp_type() == field->CPPTYPE_INT64 && field->name().ends_with("_us")) {
      if (expected) {
        EXPECT_EQ(reflection.GetInt64(message, field), *expected) << field->full_name();
      }
      reflection.SetInt64(&message, field, 1000);
    } else if (field->message_type() != nullptr && field->is_repeated()) {
      if (!expected) reflection.AddMessage(&message, field);
      expect_times(*reflection.MutableRepeatedMessage(&message, field, 0), expected);
    } else if (field->message_type() != nullptr) {
      expect_times(*reflection.MutableMessage(&message, field), expected);
    }
  }
}

TEST(Reports, HaveEveryTimeShifted) {
  wire::Report report;
  expect_times(report, std::nullopt);
  shift_times(report, 1ms);
  expect_times(report, 2000);
}

class KeptState : public ::testing::Test {
 protected:
  KeptState() {
    plan.set_version(5);
    plan.add_sizes(0);
    plan.set_timeout_us(500'000);
    plan.mutable_key()->set_secret("0123456789abcdef");
  }
  StateFile open(Time now = kStart) const { return must(StateFile::open(path, "gpu-01", now)); }

  const testing::Scratch scratch;
  const std::filesystem::path path = scratch.path() / "agent.state";
  wire::Plan plan;
};

TEST_F(KeptState, KeepsThePlanForTheSameHostAndAlwaysAdvancesTheEpoch) {
  StateFile first = open();
  first.save_plan(plan);
  first.set_agents(16'384);
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms(0600));
  const StateFile second = open(kStart - 24h);
  EXPECT_EQ(second.state().plan().version(), 5U);
  EXPECT_EQ(second.agents(), 16'384U);
  EXPECT_GT(second.state().epoch(), first.state().epoch());
  EXPECT_FALSE(first.was_damaged() || second.was_damaged());
  EXPECT_FALSE(must(StateFile::open(path, "gpu-02", kStart)).state().has_plan());
}

TEST_F(KeptState, IsLeftOutIfDamagedAndTheSpoolThenGivesTheEpoch) {
  open().save_plan(plan);
  std::string content = must(read_file(path));
  content[content.find("abcdef")] = 'A';
  scratch.write("agent.state", content);
  const StateFile file = must(StateFile::open(path, "gpu-01", Time(), 77));
  EXPECT_TRUE(file.was_damaged());
  EXPECT_FALSE(file.state().has_plan());
  EXPECT_EQ(file.state().epoch(), 78U);
}

TEST_F(KeptState, IsReadInTheOlderFormatAndRefusedInANewer) {
  wire::AgentState state;
  state.set_format(1);
  state.set_agent("gpu-01");
  *state.mutable_plan() = plan;
  scratch.write("agent.state", state.SerializeAsString());
  EXPECT_EQ(open().state().plan().version(), 5U);
  state.set_format(99);
  scratch.write("agent.state", seal({}, state.SerializeAsString()));
  EXPECT_THAT(testing::error_of(StateFile::open(path, "gpu-01", kStart)),
              ::testing::HasSubstr("has format 99"));
}

}  // namespace
}  // namespace fabricscope::agent
