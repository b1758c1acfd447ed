#include "agent/spool.h"
#include "agent/state_file.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using testing::kStart;
using testing::must;

wire::Report report(uint64_t epoch, uint64_t sequence) {
  wire::Report made;
  made.set_epoch(epoch);
  made.set_sequence(sequence);
  return made;
}

std::vector<uint64_t> sequences(Spool& spool) {
  std::vector<uint64_t> found;
  const wire::ReportBatch batch = spool.next_batch();
  for (const wire::Report& it : batch.reports()) found.push_back(it.sequence());
  return found;
}

TEST(Spool, KeepsReportsInOrderAcrossARestartUntilAcknowledged) {
  const testing::Scratch scratch;
  Spool first = must(Spool::open(scratch.path()));
  for (const uint64_t sequence : {8, 9, 10}) first.push(report(1, sequence));
  first.acknowledge(report(1, 8));
  Spool second = must(Spool::open(scratch.path()));
  second.push(report(2, 1));
  EXPECT_THAT(sequences(second), ElementsAre(9, 10, 1));
  second.acknowledge(report(2, 1));
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  EXPECT_EQ(second.dropped(), 0U);
}

TEST(Spool, CountsWhatIsCrowdedOutOrDamaged) {
  const testing::Scratch scratch;
  Spool spool = must(Spool::open(scratch.path(), {.reports = 3}));
  for (uint64_t sequence = 1; sequence <= 4; ++sequence) spool.push(report(1, sequence));
  scratch.write("00000000000000000001-00000000000000000003.report", "");
  EXPECT_THAT(sequences(spool), ElementsAre(2, 4));
  EXPECT_EQ(spool.dropped(), 2U);
}

TEST(Spool, FallsBackOnMemory) {
  const testing::Scratch scratch;
  Spool spool = must(Spool::open(scratch.path() / "spool"));
  std::filesystem::remove(scratch.path() / "spool");
  spool.push(report(1, 1));
  EXPECT_THAT(sequences(spool), ElementsAre(1));
}

TEST(StateFile, KeepsThePlanForTheSameHostAndAlwaysAdvancesTheEpoch) {
  const testing::Scratch scratch;
  const auto path = scratch.path() / "agent.state";
  wire::Plan plan;
  plan.set_version(5);
  plan.add_sizes(0);
  plan.set_timeout_us(500'000);
  plan.mutable_key()->set_secret("0123456789abcdef");
  StateFile first = must(StateFile::open(path, "gpu-01", kStart));
  must(first.save_plan(plan));
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms(0600));

  const StateFile second = must(StateFile::open(path, "gpu-01", kStart - 24h));
  EXPECT_EQ(second.state().plan().version(), 5U);
  EXPECT_GT(second.state().epoch(), first.state().epoch());
  EXPECT_FALSE(must(StateFile::open(path, "gpu-02", kStart)).state().has_plan());

  scratch.write("agent.state", "\xff\xff");
  EXPECT_FALSE(must(StateFile::open(path, "gpu-01", kStart)).state().has_plan());
  scratch.write("agent.state", "\x08\x63");
  EXPECT_THAT(testing::error_of(StateFile::open(path, "gpu-01", kStart)),
              ::testing::HasSubstr("has format 99"));
}

}  // namespace
}  // namespace fabricscope::agent
