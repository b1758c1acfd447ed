#include "analyzer/cli/render_job.h"
#include "analyzer/job_history/hindsight.h"
#include "analyzer/job_history/job_view.h"
#include "common/base/timestamp.h"
#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

using analyzer::JobHistory;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class JobsInHindsight : public ::testing::Test {
 protected:
  JobsInHindsight() {
    job.declared.set_id("4711");
    job.declared.set_source("slurm");
    job.declared.set_started_us(to_micros(kStart));
    job.hosts = {"gpu-01", "gpu-02"};
    network.set_verdict("cleared");
    reopen();
  }

  void reopen() {
    history.reset();
    history = std::make_unique<JobHistory>(must(JobHistory::open(scratch.path() / "jobs.db", 24h)));
  }

  void run_until(Duration end, Duration tick = 1s, bool with_job = true) {
    for (; elapsed < end; elapsed += tick) {
      history->begin_tick(kStart + elapsed);
      if (with_job) history->record(job, network);
    }
  }

  // The link fails at 100 s, is named at 120 s, is mended at 200 s, and is seen to be at 230 s.
  void run_through_a_fault() {
    run_until(120s);
    network.set_verdict("implicated");
    network.add_incidents("inc-1");
    run_until(230s);
    network.set_verdict("cleared");
    network.clear_incidents();
    run_until(300s);
    api::Incident& incident = incidents.emplace_back();
    incident.set_id("inc-1");
    incident.set_state("resolved");
    incident.add_affected_jobs("4711");
    *incident.mutable_opened_at() = to_timestamp(kStart + 100s);
    *incident.mutable_detected_at() = to_timestamp(kStart + 120s);
    *incident.mutable_last_seen_at() = to_timestamp(kStart + 200s);
  }

  api::JobView at(Duration time) {
    return must(look_back(*history, "4711", kStart + time, incidents)).value_or(api::JobView());
  }

  Scratch scratch;
  std::unique_ptr<JobHistory> history;
  analyzer::LiveJob job;
  api::JobNetwork network;
  std::vector<api::Incident> incidents;
  Duration elapsed{};
};

TEST_F(JobsInHindsight, TheNetworkIsBlamedFromWhenTheFaultBeganAndAtNoOtherTime) {
  run_through_a_fault();
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_EQ(at(99s).network(), "cleared");
    EXPECT_THAT(at(99s).incidents(), IsEmpty());
    EXPECT_EQ(at(101s).network(), "implicated");
    EXPECT_EQ(at(150s).incidents_size(), 1);
    EXPECT_THAT(at(150s).advice(), HasSubstr("fabricscope explain inc-1"));
    EXPECT_EQ(at(250s).network(), "cleared");
    EXPECT_THAT(at(250s).incidents(), IsEmpty());
    must(history->save());
    reopen();
  }
}

TEST_F(JobsInHindsight, ABriefStragglerIsNotTakenForWhatFollowedIt) {
  run_until(20s);
  job.findings.push_back({.verdict = jobs::Verdict::kStraggler});
  run_until(24s);
  job.findings[0].verdict = jobs::Verdict::kHang;
  run_until(60s);
  api::Incident& incident = incidents.emplace_back();
  incident.set_kind("straggler");
  incident.set_state("open");
  incident.add_affected_jobs("4711");
  *incident.mutable_opened_at() = to_timestamp(kStart + 15s);
  *incident.mutable_detected_at() = to_timestamp(kStart + 22s);
  *incident.mutable_last_seen_at() = to_timestamp(kStart + 23s);
  EXPECT_EQ(at(16s).verdict(), "straggler");
  EXPECT_EQ(at(22s).verdict(), "straggler");
}

TEST_F(JobsInHindsight, AnotherJobsIncidentChangesNothing) {
  run_through_a_fault();
  incidents[0].set_affected_jobs(0, "4712");
  EXPECT_EQ(at(101s).network(), "cleared");
  EXPECT_FALSE(must(look_back(*history, "4712", kStart + 101s, incidents)));
}

TEST_F(JobsInHindsight, NothingIsClearedForATimeThatWasNotWatched) {
  run_until(60s);
  must(history->save());
  reopen();
  elapsed = 600s;
  run_until(660s);
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_EQ(at(300s).network(), "unknown");
    EXPECT_EQ(at(50s).network(), "cleared");
    EXPECT_EQ(at(610s).network(), "cleared");
    must(history->save());
  }
  EXPECT_EQ(at(700s).network(), "unknown");
  EXPECT_THAT(at(-10s).summary(), HasSubstr("had not started"));
  EXPECT_EQ(at(-10s).network(), "unknown");
  run_until(2h, 20s, false);
  EXPECT_EQ(at(110min).network(), "unknown");
}

TEST_F(JobsInHindsight, ALaterRunUnderTheSameIdHasItsOwnIncidents) {
  run_through_a_fault();
  job.declared.set_ended_us(to_micros(kStart + 300s));
  run_until(400s);
  job.declared.set_ended_us(0);
  job.declared.set_started_us(to_micros(kStart + 400s));
  run_until(500s);
  api::JobView first = at(350s);
  EXPECT_THAT(first.warnings(), ElementsAre(HasSubstr("It had ended")));
  analyzer::add_incidents_of_run(incidents, first);
  EXPECT_EQ(first.incidents_size(), 1);
  api::JobView second = at(450s);
  analyzer::add_incidents_of_run(incidents, second);
  EXPECT_THAT(second.incidents(), IsEmpty());
}

TEST_F(JobsInHindsight, AHostThatReplacesAnotherIsOnRecord) {
  run_until(60s);
  job.hosts[1] = "gpu-03";
  run_until(120s);
  EXPECT_THAT(at(50s).hosts(), ElementsAre("gpu-01", "gpu-02"));
  EXPECT_THAT(at(70s).hosts(), ElementsAre("gpu-01", "gpu-03"));
}

TEST_F(JobsInHindsight, ALongJobOutlivesItsOldestEntries) {
  run_until(26h, 20s);
  must(history->save());
  EXPECT_THAT(at(1h).summary(), HasSubstr("Nothing is on record"));
  EXPECT_EQ(at(25h).network(), "cleared");
}

TEST_F(JobsInHindsight, AFileAtItsLimitDropsItsOldestEntries) {
  history.reset();
  history = std::make_unique<JobHistory>(
      must(JobHistory::open(scratch.path() / "jobs.db", 24h, 400'000)));
  job.declared.set_name(std::string(200, 'x'));
  for (int turn = 1; turn <= 4000; ++turn) {
    network.set_verdict(turn % 2 == 0 ? "cleared" : "unknown");
    run_until(turn * 4s, 4s);
    if (turn % 100 == 0) must(history->save());
  }
  EXPECT_THAT(at(1h).summary(), HasSubstr("Nothing is on record"));
  EXPECT_EQ(at(elapsed - 4s).network(), "cleared");
  history.reset();
  EXPECT_LT(std::filesystem::file_size(scratch.path() / "jobs.db"), 500'000U);
}

TEST_F(JobsInHindsight, TheTextNamesTheCulpritAndKeepsAUsersTextHarmless) {
  job.declared.set_name("\x1b[2Jllama");
  job.findings.push_back({.verdict = jobs::Verdict::kStraggler,
                          .summary = "Rank 1 is slow.",
                          .culprits = {{1, "gpu-02", "late in every step"}},
                          .slowdown = 1.5});
  const api::JobView view = analyzer::view_of(job, network, kStart);
  EXPECT_THAT(cli::render_job_view(view, kStart),
              AllOf(HasSubstr("rank 1 on gpu-02"), HasSubstr("1.50 times"),
                    HasSubstr("Network   cleared"), Not(HasSubstr("\x1b"))));

  api::Jobs listed;
  listed.add_jobs()->set_verdict("healthy");
  *listed.add_jobs() = view;
  const std::string text = cli::render_jobs(listed, kStart);
  EXPECT_LT(text.find("straggler"), text.find("healthy"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace fabricscope::testing
