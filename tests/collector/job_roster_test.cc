#include "collector/jobs/job_roster.h"

#include <fmt/format.h>

#include "collector/jobs/marked_table.h"
#include "collector/jobs/scheduler.h"
#include "common/process/command.h"
#include "proto/jobs.pb.h"
#include "tests/support/scratch.h"

namespace fabricscope::collector {
namespace {
namespace job_roster {

using ::testing::ElementsAre;
using testing::error_of;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::must;
using ::testing::Optional;

using Rows = std::vector<std::vector<std::string>>;

api::JobDeclaration declaration(const std::string& id, const std::vector<std::string>& hosts) {
  api::JobDeclaration made;
  made.set_id(id);
  made.mutable_hosts()->Assign(hosts.begin(), hosts.end());
  return made;
}

api::JobDeclaration ending(const std::string& id) {
  api::JobDeclaration made = declaration(id, {});
  made.set_ended(true);
  return made;
}

class RosterOfJobs : public ::testing::Test {
 protected:
  // Such as "7 on a,b", "7 on a,b suspended" and "7 on a,b ended".
  std::vector<std::string> changes() {
    std::vector<std::string> told;
    for (const wire::Job& job : roster.take_changes()) {
      told.push_back(fmt::format("{} on {}{}{}", job.id(), fmt::join(job.hosts(), ","),
                                 job.suspended() ? " suspended" : "",
                                 job.ended_us() != 0 ? " ended" : ""));
    }
    return told;
  }

  // Short rows are filled with empty fields.
  void list(const Scheduler& scheduler, Rows rows, size_t columns) {
    const std::string mark = draw_mark();
    std::string output;
    for (std::vector<std::string>& row : rows) {
      row.resize(columns);
      output += fmt::format("{}{}\n", fmt::join(row, mark), mark);
    }
    roster.follow(now, scheduler.source, scheduler.read(output, mark));
  }
  void squeue(const Rows& rows) { list(slurm_scheduler(), rows, 7); }

  static std::vector<std::string> pod(const std::string& uid, const std::string& node, int minute) {
    return {"ml", uid, node, fmt::format("2026-01-01T00:{:02}:00Z", minute), "", "Job", "train"};
  }
  void kubectl(const Rows& rows) { list(kubernetes_scheduler({}, ""), rows, 14); }

  Time now = testing::kStart;
  JobRoster roster;
};

TEST_F(RosterOfJobs, LogsADeclarationOnlyWhenItChangesSomething) {
  must(roster.declare(now, declaration("j", {"n[1-2]"})));
  must(roster.declare(now + 1s, declaration("j", {"n2", "n1", "n1"})));
  must(roster.declare(now + 2s, declaration("j", {"n[1-3]"})));
  EXPECT_EQ(roster.running().at("j").started_us(), to_micros(now));
  must(roster.declare(now + 3s, ending("j")));
  must(roster.declare(now + 4s, ending("j")));
  EXPECT_THAT(changes(), ElementsAre("j on n1,n2", "j on n1,n2,n3", "j on n1,n2,n3 ended"));

  must(roster.declare(now + 5s, declaration("j", {"n1"})));
  const std::vector<wire::Job> restated = roster.restate(now + 6s);
  ASSERT_EQ(restated.size(), 1U);
  EXPECT_EQ(restated[0].started_us(), to_micros(now + 5s));
}

TEST_F(RosterOfJobs, NamesWhatIsWrongWithADeclaration) {
  const auto problem = [](const std::string& id, const std::vector<std::string>& hosts) {
    return declaration_problem(declaration(id, hosts));
  };
  EXPECT_THAT(problem("", {"n1"}), Optional(HasSubstr("no id")));
  EXPECT_THAT(problem("a\nb", {"n1"}), Optional(HasSubstr("control character")));
  EXPECT_THAT(problem("j", {}), Optional(HasSubstr("no host")));
  EXPECT_THAT(problem("j", {"n[1-"}), Optional(HasSubstr("has no ']'")));
  EXPECT_THAT(problem("j", {"n[1-999999]"}), Optional(HasSubstr("more than 131,072")));
  EXPECT_THAT(problem("j", {"n1:eth0"}), Optional(HasSubstr("colon")));
  EXPECT_EQ(problem("ml/j", {"n[1-2]", "m"}), std::nullopt);
  EXPECT_THAT(error_of(roster.declare(now, ending("j"))), HasSubstr("no job j"));
}

TEST_F(RosterOfJobs, KeepsTheFlowsOfASchedulersJobUntilToldToForgetThem) {
  squeue({{"7", "7", "RUNNING", "100", "n1"}});
  api::JobDeclaration flows = declaration("7", {});
  flows.add_flows()->set_source_port(50000);
  must(roster.declare(now, flows));
  squeue({{"7", "7", "RUNNING", "100", "n1"}});
  EXPECT_EQ(roster.running().at("7").flows_size(), 1);

  flows.set_forget_flows(true);
  EXPECT_THAT(declaration_problem(flows), Optional(HasSubstr("both flows and forget_flows")));
  flows.clear_flows();
  EXPECT_EQ(declaration_problem(flows), std::nullopt);
  must(roster.declare(now, flows));
  EXPECT_THAT(roster.running().at("7").flows(), IsEmpty());
}

TEST_F(RosterOfJobs, IsBounded) {
  roster = JobRoster({.most_jobs = 2, .most_names = 4, .most_ended = 1});
  must(roster.declare(now, declaration("a", {"n[1-3]"})));
  EXPECT_THAT(error_of(roster.declare(now, declaration("b", {"n[1-2]"}))),
              HasSubstr("at most 2 jobs on 4 hosts"));
  must(roster.declare(now, declaration("a", {"n[1-4]"})));
  must(roster.declare(now, ending("a")));
  squeue({{"1", "1", "RUNNING", "9", "n1"},
          {"2", "2", "RUNNING", "9", "n1"},
          {"3", "3", "RUNNING", "9", "n1"}});
  EXPECT_EQ(roster.running().size(), 2U);
  EXPECT_THAT(roster.problems().at("slurm"), HasSubstr("no room to follow 1 job"));
  squeue({});
  EXPECT_EQ(roster.restate(now).size(), 1U);
  EXPECT_THAT(roster.restate(now + 10min), IsEmpty());
}

TEST_F(RosterOfJobs, ASchedulerEndsOnlyItsOwnJobsAndOnlyByAnswering) {
  must(roster.declare(now, declaration("mine", {"n9"})));
  must(roster.declare(now, declaration("7", {"n8"})));
  changes();
  squeue({{"7", "7", "RUNNING", "100", "n1"}});
  EXPECT_THAT(changes(), ElementsAre("7 on n8 ended", "7 on n1"));
  EXPECT_THAT(error_of(roster.declare(now, ending("7"))), HasSubstr("listed by slurm"));

  squeue({{"8", "8", "RUNNING", "2026-01-01T00:00:00", "n1"}});
  EXPECT_THAT(roster.problems().at("slurm"), HasSubstr("SLURM_TIME_FORMAT"));
  roster.follow(now, "slurm", slurm_scheduler().read("JOBID NAME\n", draw_mark()));
  EXPECT_THAT(roster.problems().at("slurm"), HasSubstr("not in the format asked for"));
  roster.follow(now, "slurm", slurm_scheduler().read("7|m7|mRUNN", "|m"));
  kubectl({});
  EXPECT_THAT(changes(), IsEmpty());

  squeue({});
  EXPECT_THAT(changes(), ElementsAre("7 on n1 ended"));
  EXPECT_THAT(roster.problems(), IsEmpty());
}

TEST_F(RosterOfJobs, FollowsASlurmJobThroughItsStates) {
  const auto step = [&](const std::string& state, const std::string& start,
                        const std::string& nodes) {
    squeue({{"7", "7", state, start, nodes}});
    return changes();
  };
  EXPECT_THAT(step("PENDING", "N/A", ""), IsEmpty());
  EXPECT_THAT(step("CONFIGURING", "90", "n[1-2]"), IsEmpty());
  EXPECT_THAT(step("RUNNING", "100", "n[1-2]"), ElementsAre("7 on n1,n2"));
  EXPECT_THAT(step("SIGNALING", "100", "n[1-2]"), IsEmpty());
  EXPECT_THAT(step("STOPPED", "100", "n[1-2]"), ElementsAre("7 on n1,n2 suspended"));
  EXPECT_THAT(step("RUNNING", "100", "n[1-2]"), ElementsAre("7 on n1,n2"));
  // Requeued and started again between two polls.
  EXPECT_THAT(step("RUNNING", "200", "n[2-3]"), ElementsAre("7 on n1,n2 ended", "7 on n2,n3"));
  EXPECT_THAT(step("COMPLETING", "200", "n3"), ElementsAre("7 on n2,n3 ended"));
}

TEST_F(RosterOfJobs, AKubernetesRunLastsWhileAnyOfItsPodsDoes) {
  kubectl({pod("b", "n2", 2), pod("a", "n1", 1)});
  const int64_t started = roster.running().at("ml/train").started_us();
  kubectl({pod("a", "n1", 1), pod("b", "n2", 2)});
  kubectl({pod("b", "n2", 2), pod("c", "n3", 3)});
  kubectl({pod("b", "n2", 2), pod("c", "n3", 3)});
  EXPECT_THAT(changes(), ElementsAre("ml/train on n1,n2", "ml/train on n1,n2,n3"));
  now += 10min;
  kubectl({pod("b", "n2", 2), pod("c", "n3", 3)});
  EXPECT_THAT(roster.running().at("ml/train").aliases(), ElementsAre("a", "b", "c"));
  now += 1min;
  kubectl({pod("b", "n2", 2), pod("c", "n3", 3)});
  EXPECT_THAT(changes(), ElementsAre("ml/train on n2,n3"));
  EXPECT_THAT(roster.running().at("ml/train").aliases(), ElementsAre("b", "c"));
  EXPECT_EQ(roster.running().at("ml/train").started_us(), started);
  kubectl({pod("d", "n2", 5)});
  EXPECT_THAT(changes(), ElementsAre("ml/train on n2,n3 ended", "ml/train on n2"));
  EXPECT_EQ(Duration(roster.running().at("ml/train").started_us() - started), 4min);
}

TEST_F(RosterOfJobs, TheHostOfAPodThatHasGoneIsKeptOnlyUntilAnotherJobTakesIt) {
  const auto other = [](const std::string& uid, const std::string& node) {
    std::vector<std::string> row = pod(uid, node, 2);
    row.back() = "other";
    return row;
  };
  kubectl({pod("a", "n1", 1), pod("b", "n2", 1), pod("c", "n3", 1), other("x", "n2")});
  changes();
  kubectl({pod("a", "n1", 1), other("x", "n2")});
  EXPECT_THAT(changes(), IsEmpty());
  kubectl({pod("a", "n1", 1), other("x", "n2"), other("y", "n3")});
  EXPECT_THAT(changes(), ElementsAre("ml/other on n2,n3", "ml/train on n1,n2"));
}

TEST(ACommand, GetsItsSettingsAndGivesItsReasonForFailing) {
  const auto run = [](const std::string& script) {
    return output_of({"sh", "-c", script}, 10s, 1000, {}, {"HOME=%s"});
  };
  EXPECT_EQ(must(run("echo noise >&2; env | grep ^HOME=")), "HOME=%s\n");
  EXPECT_EQ(error_of(run("seq 50000 >&2; echo no controller >&2; exit 1")),
            "sh failed: no controller");
  EXPECT_THAT(error_of(output_of({"/nowhere/squeue"}, 10s, 1000, {})), HasSubstr("No such file"));
}

}  // namespace job_roster
}  // namespace
}  // namespace fabricscope::collector
