#include <fmt/format.h>

#include "collector/jobs/maintenance_roster.h"
#include "collector/jobs/marked_table.h"
#include "collector/log_keeper.h"
#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::collector {
namespace {
namespace host_maintenance {

using ::testing::Each;
using ::testing::ElementsAre;
using testing::error_of;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::must;
using ::testing::Pair;

using Words = std::vector<std::string>;

Result<MaintainedHosts> read(const MaintenanceQuery& query, const std::vector<Words>& rows) {
  const std::string mark = draw_mark();
  std::string output;
  for (const Words& row : rows) output += fmt::format("{}{}\n", fmt::join(row, mark), mark);
  return query.read(output, mark);
}

Result<MaintainedHosts> sinfo(const std::vector<Words>& rows) {
  return read(slurm_maintenance({"squeue"}, {"gpu-check:"}), rows);
}

// Empty for a node that is not in maintenance.
std::string verdict(const std::string& state, const std::string& reason = "none",
                    const std::string& user = "root") {
  return must(sinfo({{"n1", state, user, reason}}))["n1"];
}

TEST(SlurmMaintenance, IsWhatAnAdministratorAskedFor) {
  EXPECT_EQ(verdict("idle+drain", "new DIMMs"), "drained by root: new DIMMs");
  EXPECT_EQ(verdict("down", "Low fan, to swap", "ada"), "set down by ada: Low fan, to swap");
  EXPECT_EQ(verdict("idle+drain", "new", "Unknown"), "drained: new");
  EXPECT_EQ(verdict("idle+maintenance+reserved"), "in a maintenance reservation");
  EXPECT_EQ(verdict("down", "kernel : reboot issued : reboot complete", "slurm"),
            "set down: kernel");
  EXPECT_EQ(verdict("idle+powering_down"), "powered down");
  EXPECT_EQ(verdict("idle+cloud+powered_down"), "powered down");
  EXPECT_EQ(verdict("allocated+not_responding+powering_up"), "powering up");
  for (const char* state : {"idle", "idle+reserved", "idle+planned", "idle+power_down", "future",
                            "unknown+not_responding", "idle+not_responding", "down"}) {
    EXPECT_EQ(verdict(state), "") << state;
  }
}

TEST(SlurmMaintenance, BeginsOnlyWhenTheJobsHaveGone) {
  for (const char* state : {"allocated+drain", "mixed+drain", "idle+completing+drain",
                            "mixed+reboot_requested", "allocated+maintenance+reserved"}) {
    EXPECT_EQ(verdict(state, "new DIMMs"), "") << state;
  }
}

TEST(SlurmMaintenance, IsNeverAFault) {
  for (const char* reason :
       {"Not responding", "Kill task failed (JobId=7 StepId=0)", "Node unexpectedly rebooted",
        "gres/gpu count reported lower than configured (7 < 8)", "Prolog error", "NHC: ib0 is down",
        "gpu-check: Xid 79", "kernel : reboot issued : reboot timed out", "ResumeTimeout reached",
        "fabricscope: incident 7"}) {
    for (const char* state : {"idle+drain", "down+not_responding", "down+drain+powered_down"})
      EXPECT_EQ(verdict(state, reason), "") << state << ", " << reason;
  }
  EXPECT_EQ(verdict("idle+drain", "A fault of a later release", "slurm"), "");
  EXPECT_EQ(verdict("idle+drain+invalid_reg", "new DIMMs"), "");
  EXPECT_EQ(verdict("down+fail", "fan"), "");
  EXPECT_EQ(verdict("down+not_responding", "a note : Not responding", "slurm"), "");
  EXPECT_EQ(verdict("idle+drain+reboot_requested+not_responding", "Reboot ASAP"), "");
  EXPECT_EQ(verdict("idle+drain+maintenance", "fabricscope: incident 7"), "");
  EXPECT_NE(verdict("idle+drain", "fabricscope says so"), "");
}

TEST(SlurmMaintenance, GoesOnUnchangedWhileTheHostIsOff) {
  for (const char* state : {"idle+drain+not_responding", "down+drain", "idle+drain+powered_down"})
    EXPECT_EQ(verdict(state, "new DIMMs"), "drained by root: new DIMMs") << state;
  EXPECT_EQ(verdict("down+drain+not_responding", "new DIMMs : Not responding", "slurm"),
            "drained: new DIMMs");
  EXPECT_EQ(verdict("down+maintenance+not_responding", "Not responding", "slurm"),
            "in a maintenance reservation");
  EXPECT_EQ(verdict("idle+reboot_requested", "kernel"), "rebooting: kernel");
  EXPECT_EQ(verdict("down+reboot_issued+not_responding", "kernel : reboot issued", "slurm"),
            "rebooting: kernel");
  EXPECT_EQ(verdict("idle+drain+reboot_requested", "Reboot ASAP"), "rebooting");
  EXPECT_EQ(verdict("down+drain+reboot_issued", "Reboot ASAP : reboot issued"), "rebooting");
}

TEST(SlurmMaintenance, IsPrintableAndBounded) {
  EXPECT_THAT(
      must(sinfo({{"n[1-2]", "down", "root", "a\n\x1b"}, {"n2", "down", "root", "a\n\x1b"}})),
      ElementsAre(Pair("n1", "set down by root: a??"), Pair("n2", "set down by root: a??")));
  EXPECT_EQ(verdict("down", std::string(5000, 'x')).size(), 200U);
  EXPECT_THAT(error_of(sinfo({{"n[1-", "down", "root", "x"}})), HasSubstr("has no ']'"));
  EXPECT_THAT(error_of(sinfo({{"n1", "down", "root"}})), HasSubstr("not in the format"));
  EXPECT_THAT(
      error_of(sinfo({{"a[1-70000]", "down", "root", "x"}, {"b[1-70000]", "down", "root", "x"}})),
      HasSubstr("over 131072 hosts"));
}

TEST(SlurmMaintenance, IsAskedOfTheSameClusterAsJobs) {
  const auto command = [](const Words& squeue) { return slurm_maintenance(squeue, {}).command; };
  EXPECT_THAT(command({"squeue", "--account=ml"}), ElementsAre("sinfo"));
  EXPECT_THAT(command({"env", "A=b", "/opt/squeue/squeue", "-M", "east", "-u", "ada"}),
              ElementsAre("env", "A=b", "/opt/squeue/sinfo", "-M", "east"));
  EXPECT_THAT(command({"squeue", "--clusters=east", "--me"}),
              ElementsAre("sinfo", "--clusters=east"));
  EXPECT_THAT(command({"/opt/my-squeue"}), ElementsAre("sinfo"));
}

TEST(KubernetesMaintenance, IsACordonThatIsNoQuarantine) {
  const MaintenanceQuery query = kubernetes_maintenance({"kubectl"});
  EXPECT_THAT(must(read(query, {{"n1", "true", ""}, {"n2", "", ""}, {"n3", "true", "True"}})),
              ElementsAre(Pair("n1", "cordoned")));
  EXPECT_THAT(error_of(query.read("NAME STATUS\n", draw_mark())), HasSubstr("not in the format"));
}

// A collector on a real store.
class LoggedMaintenance : public ::testing::Test {
 protected:
  LoggedMaintenance() { restart(); }

  void restart() {
    keeper.reset();
    store.reset();
    store = must(open_sqlite_store(scratch.path() / "collector.db"));
    collector = std::make_unique<Collector>(testing::make_topology({}), ProbeOptions(),
                                            store->probe_key(), 1);
    keeper.emplace(*collector, *store, 6h);
    must(keeper->restore());
    must(keeper->commit(now));
  }

  void tick() {
    collector->tick(now);
    must(keeper->commit(now));
  }

  void poll(Result<MaintainedHosts> listed, std::set<std::string> busy = {}) {
    collector->follow_maintenance(now, kSlurmSource, {std::move(listed), std::move(busy)});
    tick();
  }

  void fail_for(Duration spell) {
    for (const Time end = now + spell; now < end;) {
      now += 1min;
      poll(fail("sinfo failed"));
    }
  }

  // Those since the last call, such as "slurm n1=a n2=b".
  Words lists() {
    Words told;
    const wire::LogBatch batch = must(store->read(cursor, 1 << 24));
    for (const wire::Record& record : batch.records()) {
      cursor = record.cursor();
      if (!record.has_maintenance()) continue;
      std::string& text = told.emplace_back(record.maintenance().source());
      for (const auto& host : record.maintenance().hosts())
        text += fmt::format(" {}={}", host.name(), host.reason());
    }
    return told;
  }

  Words problems() {
    const wire::Tick last = must(store->read(store->head() - 1, 1)).records(0).tick();
    return {last.scheduler_problems().begin(), last.scheduler_problems().end()};
  }

  const MaintainedHosts two = {{"n1", "a"}, {"n2", "b"}};
  testing::Scratch scratch;
  Time now = testing::kStart;
  uint64_t cursor = 0;
  std::unique_ptr<Store> store;
  std::unique_ptr<Collector> collector;
  std::optional<LogKeeper> keeper;
};

TEST_F(LoggedMaintenance, IsAWholeListForEachChange) {
  poll(two);
  poll(two);
  collector->follow_maintenance(now, kKubernetesSource, {MaintainedHosts{{"k1", "c"}}, {}});
  poll(two, {"n1", "n9"});
  poll(MaintainedHosts{{"n2", "c"}});
  poll({});
  poll({});
  EXPECT_THAT(lists(), ElementsAre("slurm n1=a n2=b", "kubernetes k1=c", "slurm n2=b", "slurm n2=c",
                                   "slurm"));
}

TEST_F(LoggedMaintenance, OutlastsPartitionsTopologiesAndRestarts) {
  poll(two);
  now += LogKeeper::kPartitionLength;
  poll(two);
  auto next = collector->follow_file(now, testing::make_topology({.hosts = 6}));
  keeper->start_over(*next);
  collector = std::move(next);
  tick();
  now += 2h;
  restart();
  tick();
  poll(two);
  EXPECT_EQ(lists(), Words(4, "slurm n1=a n2=b"));
}

TEST_F(LoggedMaintenance, LapsesAfterHalfAnHourOfFailures) {
  poll(two);
  fail_for(29min);
  EXPECT_THAT(lists(), Each("slurm n1=a n2=b"));
  EXPECT_THAT(problems(),
              ElementsAre("cannot tell which hosts slurm has in maintenance: sinfo failed"));
  fail_for(1min);
  EXPECT_THAT(lists(), ElementsAre("slurm", "slurm"));  // a partition begins too
  poll(two);
  EXPECT_THAT(lists(), ElementsAre("slurm n1=a n2=b"));
  EXPECT_THAT(problems(), IsEmpty());
}

TEST_F(LoggedMaintenance, IsNotProlongedByRestartsNorCutShortByOne) {
  poll(two);
  restart();
  fail_for(5min);
  EXPECT_THAT(lists(), Each("slurm n1=a n2=b"));
  for (int round = 0; round < 5; ++round) {
    restart();
    tick();
    fail_for(5min);
  }
  EXPECT_EQ(lists().back(), "slurm");
}

TEST_F(LoggedMaintenance, EndsForAHostThatTakesAJobEvenWhilePollsFail) {
  poll(two);
  poll(fail("sinfo failed"), {"n2"});
  poll(fail("sinfo failed"));
  EXPECT_THAT(lists(), ElementsAre("slurm n1=a n2=b", "slurm n1=a"));
}

TEST_F(LoggedMaintenance, IsClearedForASourceThatIsNoLongerAsked) {
  poll(two);
  poll(fail("sinfo failed"));
  restart();
  lists();
  collector->clear_maintenance(now, kSlurmSource);
  collector->clear_maintenance(now, kKubernetesSource);
  tick();
  EXPECT_THAT(lists(), ElementsAre("slurm"));
  EXPECT_THAT(problems(), IsEmpty());
}

}  // namespace host_maintenance
}  // namespace
}  // namespace fabricscope::collector
