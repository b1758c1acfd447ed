#include "analyzer/engine.h"
#include "analyzer/live_jobs/job_book.h"
#include "tests/analyzer/job_feed.h"
#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using jobs::Verdict;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::JobFeed;
using ::testing::SizeIs;

// A job of four hosts with two ranks each, and an analyzer that reads its log.
class LiveJobs : public ::testing::Test {
 protected:
  void begin(JobFeed::Signals signals = JobFeed::Signals::kSteps, bool declared = true,
             double work_spread = 0.005, double loss = 0) {
    feed.emplace(
        testing::ModelJob::Shape{.hosts = 4, .gpus = 2, .work_spread = work_spread, .loss = loss},
        signals, 7, [this](wire::Record& record) { read(record); });
    log_topology();
    if (declared) feed->declare(feed->declaration());
  }
  void begin_and_learn(JobFeed::Signals signals = JobFeed::Signals::kSteps) {
    begin(signals);
    feed->run(15s);
  }
  // As if the log had been cut here, so that only what the analyzer stored is left.
  void restart_analyzer() {
    engine = std::make_unique<Engine>(engine->progress());
    log_topology();
    feed->declare(feed->declaration());
  }

  // As torchrun does, within the same job.
  void restart_processes(uint32_t hosts = 4, Duration down = 6s) {
    pause(2s);
    feed->states.assign(feed->states.size(), wire::ProcessReport::STATE_EXITED);
    pause(down);
    feed->restart(hosts);
  }
  void pause(Duration length) {
    feed->paused = true;
    feed->run(length);
    feed->paused = false;
  }

  const std::map<std::string, LiveJob>& all_jobs() const {
    return engine->evidence().jobs().jobs();
  }
  const LiveJob& job(const std::string& id = "train") const { return all_jobs().at(id); }
  std::vector<api::Incident> open() const { return engine->tracker().open(); }
  api::Incident only_incident() const {
    EXPECT_THAT(open(), SizeIs(1));
    return open().at(0);
  }
  std::string resolution() {
    EXPECT_THAT(open(), IsEmpty());
    const std::vector<api::Incident> resolved = engine->take_resolved();
    EXPECT_THAT(resolved, SizeIs(1));
    return resolved.at(0).timeline().rbegin()->text();
  }
  bool nothing_has_opened() { return open().empty() && engine->take_resolved().empty(); }
  std::vector<std::string> job_warnings() const {
    std::vector<std::string> all;
    for (const auto& it : job().findings)
      all.insert(all.end(), it.warnings.begin(), it.warnings.end());
    return all;
  }
  void slow_the_fabric(double stretch) {
    feed->model.stretch[4] = feed->model.stretch[5] = stretch;
  }

  wire::LogEvent& add_event(wire::JobReport& report, uint32_t host) const {
    wire::LogEvent& event = *report.add_events();
    event.set_job("train");
    event.set_host(JobFeed::host_name(host));
    event.set_pid(1000);
    event.set_at_us(feed->agent_us(host));
    event.set_count(1);
    return event;
  }
  void send_queue_pairs(uint32_t host, const std::string& name,
                        const std::vector<uint32_t>& numbers) {
    wire::JobReport report;
    report.set_lists_queue_pairs(true);
    wire::ProcessReport& process = *report.add_processes();
    process.set_job(name);
    process.set_pid(1000);
    process.set_state(wire::ProcessReport::STATE_RUNNING);
    for (const uint32_t it : numbers) process.add_queue_pairs()->set_number(it);
    feed->send(host, report);
  }

  std::unique_ptr<Engine> engine = std::make_unique<Engine>();
  std::optional<JobFeed> feed;

 private:
  void log_topology() {
    wire::Record record;
    *record.mutable_topology() = testing::make_topology().to_message();
    feed->log(record);
  }
  void read(wire::Record& record) {
    wire::LogBatch batch;
    record.set_cursor(++cursor_);
    *batch.add_records() = record;
    batch.set_head(cursor_);
    engine->apply(batch);
  }

  uint64_t cursor_ = 0;
};

TEST_F(LiveJobs, ADeclaredJobHasTheTopologysHostsAndIsKeptAWhileAfterItEnds) {
  begin(JobFeed::Signals::kSteps, false);
  feed->silent_hosts = {0, 1, 2, 3};
  wire::Job declared = feed->declaration();
  declared.set_hosts(0, "gpu-01.cluster.example");
  feed->declare(declared);
  feed->run(2s);
  EXPECT_THAT(job().hosts, ElementsAre("gpu-01", "gpu-02", "gpu-03", "gpu-04"));
  EXPECT_THAT(job().findings, IsEmpty());
  const uint64_t changes = job().changes;
  feed->declare(declared);
  EXPECT_EQ(job().changes, changes);

  declared.set_ended_us(to_micros(feed->now()));
  feed->declare(declared);
  feed->run(JobBook::kKeepEnded - 1s);
  EXPECT_TRUE(job().has_ended());
  feed->run(1s);
  EXPECT_THAT(all_jobs(), IsEmpty());
}

TEST_F(LiveJobs, QueuePairsGoToTheJobByAliasOrByHostAndChangeItOnlyWhenTheyDiffer) {
  begin(JobFeed::Signals::kSteps, false);
  send_queue_pairs(0, "pod-uid", {5, 4});
  EXPECT_EQ(job("pod-uid").declared.source(), "agents");
  wire::Job declared = feed->declaration();
  declared.add_aliases("pod-uid");
  feed->declare(declared);
  send_queue_pairs(0, "pod-uid", {5, 4});
  send_queue_pairs(1, "", {9});
  EXPECT_THAT(all_jobs(), SizeIs(1));
  EXPECT_THAT(job().queue_pairs.at("gpu-01"), SizeIs(2));
  EXPECT_THAT(job().queue_pairs.at("gpu-02"), SizeIs(1));

  const uint64_t changes = job().changes;
  send_queue_pairs(0, "pod-uid", {4, 5});
  EXPECT_EQ(job().changes, changes);
  send_queue_pairs(0, "pod-uid", {});
  EXPECT_NE(job().changes, changes);
  EXPECT_FALSE(job().queue_pairs.contains("gpu-01"));
}

TEST_F(LiveJobs, ASlurmJobTakesTheNameItsStepsGiveButNotAnotherJobsNumber) {
  begin(JobFeed::Signals::kSteps, false);
  wire::Job declared = feed->declaration();
  declared.set_id("41");
  declared.set_source("slurm");
  feed->declare(declared);
  send_queue_pairs(0, "42", {1});
  EXPECT_THAT(job("41").queue_pairs, IsEmpty());
  declared.set_id("42");
  declared.set_ended_us(to_micros(feed->now()));
  feed->declare(declared);
  feed->run(12s);
  EXPECT_FALSE(all_jobs().contains("train"));
  EXPECT_EQ(job("41").verdict(), Verdict::kHealthy);
}

TEST_F(LiveJobs, NamelessTimingsOnASharedHostAndFailingSourcesAreWarnedOf) {
  begin();
  wire::Job other = feed->declaration();
  other.set_id("other");
  feed->declare(other);
  feed->name.clear();
  feed->run(4s);
  wire::JobReport report;
  report.add_problems("cannot read /scratch");
  feed->send(1, report);
  EXPECT_THAT(job().findings, IsEmpty());
  EXPECT_THAT(engine->evidence().jobs().warnings(),
              ElementsAre(HasSubstr("gpu-02: cannot read /scratch"), HasSubstr("name no job")));
}

TEST_F(LiveJobs, AJobThatOnlyItsProcessesNameEndsWhenTheyExit) {
  begin(JobFeed::Signals::kSteps, false);
  feed->run(12s);
  EXPECT_EQ(job().declared.source(), "agents");
  EXPECT_THAT(job().hosts, SizeIs(4));
  EXPECT_EQ(job().verdict(), Verdict::kHealthy);
  feed->states.assign(8, wire::ProcessReport::STATE_EXITED);
  feed->run(5s);
  EXPECT_TRUE(job().has_ended());
}

TEST_F(LiveJobs, SuchAJobWithNoProcessInSightEndsInSilenceAndDoesNotHang) {
  begin(JobFeed::Signals::kSteps, false);
  feed->states.assign(8, wire::ProcessReport::STATE_UNKNOWN);
  feed->run(12s);
  feed->paused = true;
  feed->run(80s);
  EXPECT_TRUE(job().has_ended());
  EXPECT_TRUE(nothing_has_opened());
}

TEST_F(LiveJobs, ASlowRankIsNamedFromStepsThoughReportsRepeatAndEpochsStartOver) {
  begin();
  feed->repeats = true;
  feed->steps_of_epoch = 7;
  feed->run(4s);
  EXPECT_EQ(job().verdict(), Verdict::kInconclusive);
  feed->run(20s);
  EXPECT_EQ(job().verdict(), Verdict::kHealthy);

  feed->model.pace[5] = 1.3;
  feed->run(15s);
  const api::Incident incident = only_incident();
  EXPECT_EQ(incident.kind(), "straggler");
  EXPECT_EQ(incident.suspects(0).name(), "gpu-03");
  EXPECT_THAT(incident.culprit_ranks(), ElementsAre(5));
  EXPECT_THAT(incident.affected_jobs(), ElementsAre("train"));
  EXPECT_NEAR(incident.slowdown(), 1.23, 0.06);
  EXPECT_EQ(incident.network(), "unknown");
  EXPECT_TRUE(job().transfers_as_usual);

  feed->model.pace[5] = 1;
  feed->run(35s);
  EXPECT_THAT(resolution(), HasSubstr("no rank has held the job back"));
}

TEST_F(LiveJobs, ASlowProcessIsNamedFromCollectivesWithItsGpusThrottling) {
  begin_and_learn(JobFeed::Signals::kCollectives);
  for (const uint32_t host : {0, 2}) {
    wire::JobReport report;
    report.add_gpus()->add_throttle_reasons("hardware thermal slowdown");
    feed->send(host, report);
  }
  feed->model.pace[5] = 1.3;
  feed->run(15s);
  const api::Incident incident = only_incident();
  EXPECT_THAT(incident.summary(), HasSubstr("Job train waits for pid 1001 on gpu-03"));
  EXPECT_THAT(incident.culprit_ranks(), IsEmpty());
  EXPECT_THAT(incident.DebugString(), HasSubstr("GPU 0 of gpu-03 is throttled"));
  EXPECT_THAT(job_warnings(), ElementsAre(HasSubstr("GPU 0 of gpu-01 is throttled")));

  wire::Job declared = feed->declaration();
  declared.set_ended_us(to_micros(feed->now()));
  feed->declare(declared);
  feed->run(1s);
  EXPECT_THAT(resolution(), HasSubstr("has ended"));
}

TEST_F(LiveJobs, AFreshStragglersCostIsNotOverstatedAndItsEndIsNoUnevenWork) {
  begin_and_learn();
  feed->model.pace[5] = 2;
  for (int second = 0; second < 30 && job().verdict() != Verdict::kStraggler; ++second)
    feed->run(1s);
  ASSERT_EQ(job().verdict(), Verdict::kStraggler);
  EXPECT_NEAR(job().findings[0].slowdown.value_or(0), 1.8, 0.2);

  feed->run(20s);
  feed->model.pace[5] = 1;
  for (int second = 0; second < 30; ++second) {
    feed->run(1s);
    EXPECT_NE(job().verdict(), Verdict::kWorkloadImbalance) << second;
  }
  EXPECT_EQ(job().verdict(), Verdict::kHealthy);
}

TEST_F(LiveJobs, ARankIsNamedOnlyWhenItHasBeenFoundLateTwice) {
  begin_and_learn();
  feed->model.pace[5] = 1.3;
  Verdict before = Verdict::kHealthy;
  for (int second = 0; second < 15 && job().verdict() != Verdict::kStraggler; ++second) {
    before = job().verdict();
    feed->run(1s);
  }
  EXPECT_EQ(before, Verdict::kInconclusive);
  EXPECT_EQ(job().verdict(), Verdict::kStraggler);
}

TEST_F(LiveJobs, UnevenWorkOpensNothing) {
  begin(JobFeed::Signals::kSteps, true, 0.25);
  feed->run(90s);
  EXPECT_EQ(job().verdict(), Verdict::kWorkloadImbalance);
  EXPECT_TRUE(nothing_has_opened());
}

TEST_F(LiveJobs, APassingSlownessOpensNothing) {
  begin_and_learn();
  feed->model.pace[2] = 3;
  feed->run(4s);
  feed->model.pace[2] = 1;
  feed->run(20s);
  EXPECT_TRUE(nothing_has_opened());
}

TEST_F(LiveJobs, OneLongBatchInALongStepIsNoStraggler) {
  begin(JobFeed::Signals::kCollectives);
  feed->model.pace.assign(8, 8);
  feed->run(60s);
  EXPECT_EQ(job().verdict(), Verdict::kHealthy);
  feed->model.pace[3] = 12;
  feed->run(20s);
  feed->model.pace[3] = 8;
  feed->run(20s);
  EXPECT_TRUE(nothing_has_opened());
}

TEST_F(LiveJobs, AJobWithAnUnheardHostIsNotHealthy) {
  for (const auto signals : {JobFeed::Signals::kSteps, JobFeed::Signals::kCollectives}) {
    engine = std::make_unique<Engine>();
    begin(signals);
    feed->silent_hosts = {3};
    feed->run(20s);
    EXPECT_EQ(job().verdict(), Verdict::kInconclusive);
    EXPECT_THAT(job().findings[0].coverage, HasSubstr("on 3 of 4 hosts"));
    EXPECT_FALSE(job().transfers_as_usual);
  }
}

TEST_F(LiveJobs, SlowTransfersBlameNoRankAndKeepTheirBaselineOverARestart) {
  begin_and_learn();
  slow_the_fabric(4);
  feed->run(15s);
  EXPECT_EQ(job().verdict(), Verdict::kSlowNetwork);
  EXPECT_THAT(job().slow_hosts, SizeIs(4));
  EXPECT_FALSE(job().transfers_as_usual);
  EXPECT_THAT(open(), IsEmpty());
  feed->run(25s);
  EXPECT_EQ(only_incident().suspects(0).type(), "job");
  EXPECT_THAT(only_incident().culprit_ranks(), IsEmpty());

  restart_analyzer();
  feed->run(40s);
  EXPECT_THAT(only_incident().DebugString(), HasSubstr("A transfer still takes"));
  EXPECT_EQ(job().verdict(), Verdict::kInconclusive);
  EXPECT_FALSE(job().transfers_as_usual);
  slow_the_fabric(1);
  feed->run(10s);
  EXPECT_THAT(resolution(), HasSubstr("as fast as before"));
  EXPECT_EQ(job().verdict(), Verdict::kHealthy);
}

TEST_F(LiveJobs, LongerCommunicationInStepsThatAreNoLongerIsNoSlowNetwork) {
  begin_and_learn();
  slow_the_fabric(3);
  feed->model.pace.assign(8, 0.75);
  feed->run(45s);
  EXPECT_EQ(job().verdict(), Verdict::kHealthy);
  EXPECT_FALSE(job().transfers_as_usual);
  EXPECT_TRUE(nothing_has_opened());
}

TEST_F(LiveJobs, SlowTransfersWithinAHostSuspectThatHost) {
  begin_and_learn(JobFeed::Signals::kCollectives);
  feed->model.stretch[1] = 3;
  feed->run(40s);
  EXPECT_EQ(only_incident().suspects(0).name(), "gpu-02");
  EXPECT_THAT(only_incident().advice(), HasSubstr("NVLink"));
}

TEST_F(LiveJobs, EveryStoppedOrExitedRankIsARootOfAHangThatOutlastsARestart) {
  begin_and_learn();
  feed->paused = true;
  feed->states[1] = wire::ProcessReport::STATE_STOPPED;
  feed->states[6] = wire::ProcessReport::STATE_EXITED;
  feed->run(25s);
  const api::Incident incident = only_incident();
  EXPECT_EQ(incident.kind(), "job_hang");
  EXPECT_EQ(incident.severity(), "page");
  EXPECT_THAT(incident.culprit_ranks(), ElementsAre(1, 6));
  EXPECT_THAT(incident.summary(), AllOf(HasSubstr("is stopped"), HasSubstr("has exited")));

  restart_analyzer();
  feed->run(30s);
  EXPECT_EQ(only_incident().id(), incident.id());
  feed->paused = false;
  feed->states.assign(8, wire::ProcessReport::STATE_RUNNING);
  feed->run(4s);
  EXPECT_THAT(resolution(), HasSubstr("completing operations again"));
}

TEST_F(LiveJobs, RanksBehindTheRestAreTheRootsButNotThoseOfASilentAgent) {
  begin_and_learn();
  feed->silent_hosts = {0};
  feed->run(3s);
  feed->stuck_ranks = {3, 4};
  feed->run(1s);
  feed->paused = true;
  feed->run(55s);
  EXPECT_THAT(open(), IsEmpty());
  feed->run(25s);
  EXPECT_THAT(only_incident().culprit_ranks(), ElementsAre(3, 4));
  EXPECT_THAT(only_incident().DebugString(), HasSubstr("since on gpu-01 is not known"));
  // They may be writing their part of a first checkpoint.
  EXPECT_EQ(only_incident().severity(), "ticket");
  feed->run(225s);
  EXPECT_EQ(only_incident().severity(), "page");
}

TEST_F(LiveJobs, TheOneHostWhoseGroupIsBehindIsTheRootButSeveralMayBeAPipeline) {
  for (const auto& [hosts, suspect] :
       {std::pair(std::set<uint32_t>{2}, "gpu-03"), std::pair(std::set<uint32_t>{1, 2}, "train")}) {
    engine = std::make_unique<Engine>();
    begin_and_learn(JobFeed::Signals::kCollectives);
    feed->stuck_groups = hosts;
    feed->stuck_groups.insert({4, 5});
    feed->run(1s);
    feed->paused = true;
    feed->run(70s);
    EXPECT_EQ(only_incident().suspects(0).name(), suspect);
  }
}

TEST_F(LiveJobs, AJobWhoseSignalsCanNoLongerBeToldFromAnothersDoesNotHang) {
  begin();
  feed->name.clear();
  feed->run(15s);
  EXPECT_EQ(job().verdict(), Verdict::kHealthy);
  wire::Job other = feed->declaration();
  other.set_id("other");
  feed->declare(other);
  feed->run(90s);
  EXPECT_EQ(job().verdict(), Verdict::kInconclusive);
  EXPECT_TRUE(nothing_has_opened());
}

TEST_F(LiveJobs, APauseLikeEarlierOnesIsNoHangButAFarLongerOneIs) {
  begin_and_learn();
  for (const Duration pause : {40s, 100s}) {
    feed->paused = true;
    feed->run(pause);
    feed->paused = false;
    feed->run(5s);
  }
  EXPECT_TRUE(nothing_has_opened());
  feed->paused = true;
  feed->run(310s);
  EXPECT_EQ(only_incident().suspects(0).type(), "job");
  EXPECT_EQ(only_incident().severity(), "ticket");
}

TEST_F(LiveJobs, ProcessesThatHaveFinishedOrMostlyExitedOrAllStoppedDoNotHang) {
  for (const auto state : {wire::ProcessReport::STATE_FINISHED, wire::ProcessReport::STATE_EXITED,
                           wire::ProcessReport::STATE_STOPPED}) {
    engine = std::make_unique<Engine>();
    begin_and_learn();
    feed->paused = true;
    feed->states.assign(8, state);
    if (state != wire::ProcessReport::STATE_STOPPED)
      feed->states[0] = wire::ProcessReport::STATE_RUNNING;
    feed->run(80s);
    EXPECT_TRUE(nothing_has_opened()) << state;
  }
}

TEST_F(LiveJobs, SilenceWhileSuspendedOrUnwatchedIsNoHang) {
  begin_and_learn();
  feed->paused = true;
  wire::Job declared = feed->declaration();
  declared.set_suspended(true);
  feed->declare(declared);
  feed->run(80s);
  feed->declare(feed->declaration());
  feed->run(40s);
  feed->listening = false;
  feed->run(80s);
  feed->listening = true;
  feed->run(40s);
  feed->silent_hosts = {0, 1, 2, 3};
  feed->run(80s);
  feed->silent_hosts.clear();
  feed->run(40s);
  EXPECT_TRUE(nothing_has_opened());
  feed->run(30s);
  EXPECT_EQ(only_incident().kind(), "job_hang");
}

TEST_F(LiveJobs, RecordsThatInspectorLostNameNoRankInAPause) {
  begin(JobFeed::Signals::kCollectives, true, 0.005, 0.2);
  feed->run(15s);
  pause(70s);
  EXPECT_EQ(only_incident().suspects(0).type(), "job");
}

TEST_F(LiveJobs, WhatAnAgentMissedWhileItWasDownNamesNoRankInAPause) {
  begin_and_learn();
  feed->silent_hosts = {2};
  feed->stuck_ranks = {4, 5};
  feed->run(2s);
  feed->paused = true;
  feed->run(2s);
  feed->silent_hosts.clear();
  feed->run(70s);
  EXPECT_EQ(only_incident().suspects(0).type(), "job");
}

TEST_F(LiveJobs, RankZeroThatHasNotEndedTheLastStepMayBeSavingAndIsNotAccused) {
  begin_and_learn();
  feed->stuck_ranks = {0};
  for (const double before_s = feed->model.elapsed_s(); feed->model.elapsed_s() == before_s;)
    feed->run(100ms);
  pause(70s);
  EXPECT_EQ(only_incident().suspects(0).type(), "job");
  EXPECT_THAT(only_incident().DebugString(), HasSubstr("rank 0 on gpu-01"));
}

TEST_F(LiveJobs, AHostWhoseGroupAlwaysDoesLessIsNotBehind) {
  begin(JobFeed::Signals::kCollectives);
  feed->paused = true;
  for (int second = 0; second < 130; second += 2) {
    for (uint32_t host = 0; host < 4; ++host) {
      wire::JobReport report;
      wire::ProcessReport& process = *report.add_processes();
      process.set_pid(1000);
      wire::Timings& timings = *process.add_timings();
      timings.set_group(std::to_string(host));
      timings.set_type("AllReduce");
      timings.set_ranks(2);
      timings.set_hosts(1);
      const int layers = host == 3 ? 2 : 3;
      for (int i = 0; i < layers && second < 60; ++i)
        timings.add_sequences(i == 0 ? second / 2 * layers : 1);
      feed->send(host, report);
    }
    feed->run(2s);
  }
  EXPECT_EQ(only_incident().suspects(0).type(), "job");
}

TEST_F(LiveJobs, APauseAfterTheFirstFewCollectivesIsNoHang) {
  begin(JobFeed::Signals::kCollectives);
  feed->run(2s);
  pause(90s);
  EXPECT_TRUE(nothing_has_opened());
}

TEST_F(LiveJobs, AHangAfterARestartIsFoundAsSoonAndNotLaidToTheOldProcesses) {
  for (const uint32_t hosts_before : {4, 2}) {
    engine = std::make_unique<Engine>();
    begin();
    feed->restart(hosts_before);
    feed->run(10s);
    restart_processes(4, 40s);
    feed->run(8s);
    pause(70s);
    EXPECT_EQ(only_incident().suspects(0).type(), "job");
    EXPECT_THAT(job().hang->coverage, HasSubstr("8 of at least 8 ranks"));
  }
}

TEST_F(LiveJobs, AStoppedProcessThatTheJobWentOnWithoutIsNoRoot) {
  begin_and_learn();
  feed->stuck_ranks = {3};
  feed->states[3] = wire::ProcessReport::STATE_STOPPED;
  feed->run(25s);
  pause(30s);
  EXPECT_TRUE(nothing_has_opened());
}

TEST_F(LiveJobs, AHangWithACauseIsNotLearntAsAUsualPause) {
  begin_and_learn();
  feed->states[3] = wire::ProcessReport::STATE_STOPPED;
  pause(50s);
  feed->states[3] = wire::ProcessReport::STATE_RUNNING;
  feed->run(10s);
  EXPECT_THAT(resolution(), HasSubstr("completing operations again"));
  pause(70s);
  EXPECT_EQ(only_incident().kind(), "job_hang");
}

TEST_F(LiveJobs, ARanksLatenessDoesNotFollowItToItsNextHost) {
  begin_and_learn();
  feed->model.pace[5] = 1.5;
  feed->run(20s);
  EXPECT_EQ(only_incident().suspects(0).name(), "gpu-03");
  restart_processes(4, 2s);
  feed->moved_by = 1;
  for (int second = 0; second < 15; ++second) {
    feed->run(1s);
    for (const jobs::Culprit& it : job().pace->culprits) EXPECT_EQ(it.host, "gpu-03");
  }
  EXPECT_EQ(job().verdict(), Verdict::kHealthy);
}

TEST_F(LiveJobs, AJobThatRestartsAtAnotherSizeIsJudgedAnew) {
  for (const auto signals : {JobFeed::Signals::kSteps, JobFeed::Signals::kCollectives}) {
    engine = std::make_unique<Engine>();
    begin_and_learn(signals);
    restart_processes(3);
    feed->declare(feed->declaration());
    feed->model.stretch.assign(5, 3);
    feed->run(15s);
    EXPECT_EQ(job().verdict(), Verdict::kHealthy);
    restart_processes(4);
    feed->declare(feed->declaration());
    feed->model.pace[7] = 1.3;
    feed->run(15s);
    EXPECT_EQ(only_incident().suspects(0).name(), "gpu-04");
  }
}

TEST_F(LiveJobs, AVerdictDoesNotOutlastTheComparisonsItRestsOn) {
  begin_and_learn();
  feed->stuck_ranks = {1, 2, 3, 4, 5, 6, 7};
  feed->run(25s);
  EXPECT_EQ(job().verdict(), Verdict::kInconclusive);
}

TEST_F(LiveJobs, AStragglerOutlastsACheckpointAsOneIncident) {
  begin_and_learn();
  feed->model.pace[5] = 1.2;
  feed->run(20s);
  const std::string id = only_incident().id();
  pause(50s);
  for (int second = 0; second < 25; ++second) {
    feed->run(1s);
    EXPECT_NE(job().verdict(), Verdict::kHealthy);
  }
  EXPECT_EQ(only_incident().id(), id);
}

TEST_F(LiveJobs, OperationsThatAreNotTimedDoNotMagnifyARanksLateness) {
  for (const auto signals : {JobFeed::Signals::kSteps, JobFeed::Signals::kCollectives}) {
    engine = std::make_unique<Engine>();
    begin(signals);
    feed->accumulated = 8;
    feed->unrecorded = signals == JobFeed::Signals::kCollectives ? 7 : 0;
    feed->model.pace[5] = 1.04;
    feed->run(30s);
    EXPECT_EQ(job().verdict(), Verdict::kHealthy);
    EXPECT_TRUE(nothing_has_opened());
    feed->model.pace[5] = 1.3;
    feed->run(18s);
    EXPECT_NEAR(only_incident().slowdown(), 1.23, 0.07);
  }
}

TEST_F(LiveJobs, TrainingAfterAnEvaluationIsNoSlowNetworkButASlowLinkStillIs) {
  begin_and_learn();
  feed->model.pace.assign(8, 0.3);
  feed->model.stretch.assign(6, 0.1);
  feed->run(10s);
  feed->model.pace.assign(8, 1);
  feed->model.stretch.assign(6, 1);
  feed->run(45s);
  EXPECT_EQ(job().verdict(), Verdict::kHealthy);
  EXPECT_TRUE(nothing_has_opened());
  slow_the_fabric(4);
  feed->run(15s);
  EXPECT_EQ(job().verdict(), Verdict::kSlowNetwork);
}

TEST_F(LiveJobs, TwoDeclaredJobsWhoseProcessesGiveOneNameStayApart) {
  begin(JobFeed::Signals::kSteps, false);
  for (const uint32_t host : {0, 1}) {
    wire::Job declared = feed->declaration();
    declared.set_id(fmt::format("4{}", host));
    declared.clear_hosts();
    declared.add_hosts(JobFeed::host_name(host));
    feed->declare(declared);
  }
  for (const uint32_t host : {0, 1, 0, 1}) send_queue_pairs(host, "my-run", {host});
  EXPECT_THAT(all_jobs(), SizeIs(2));
  EXPECT_THAT(job("40").queue_pairs, SizeIs(1));
  EXPECT_THAT(job("41").queue_pairs, SizeIs(1));
}

TEST_F(LiveJobs, NcclsLogGivesAProcesssRankIfItsCommunicatorHoldsTheJob) {
  begin_and_learn(JobFeed::Signals::kCollectives);
  feed->model.pace[5] = 1.3;
  const auto ranks_after = [&](uint32_t rank, uint32_t ranks) {
    wire::JobReport report;
    wire::LogEvent& event = add_event(report, 2);
    event.set_pid(1001);
    event.mutable_identity()->set_rank(rank);
    event.mutable_identity()->set_ranks(ranks);
    feed->send(2, report);
    feed->run(15s);
    const api::Incident incident = only_incident();
    return std::vector<uint32_t>(incident.culprit_ranks().begin(), incident.culprit_ranks().end());
  };
  EXPECT_THAT(ranks_after(2, 4), IsEmpty());
  EXPECT_THAT(ranks_after(5, 8), ElementsAre(5));
  EXPECT_THAT(ranks_after(1, 2), ElementsAre(5));
  EXPECT_THAT(ranks_after(6, 8), IsEmpty());
}

TEST_F(LiveJobs, AHostOnSocketsIsWarnedOfAndAnOldXidIsNot) {
  begin();
  for (uint32_t host = 0; host < 4; ++host) {
    wire::JobReport report;
    add_event(report, host).set_network(host == 2 ? "Socket" : "IB");
    wire::GpuReport& gpu = *report.add_gpus();
    gpu.set_xid(host < 2 ? 79 : 0);
    if (host == 1) gpu.set_xid_at_us(feed->agent_us(host) + 1000);
    feed->send(host, report);
  }
  feed->run(6s);
  EXPECT_EQ(job().verdict(), Verdict::kSlowNetwork);
  EXPECT_THAT(job_warnings(), ElementsAre(HasSubstr("gpu-03 uses TCP sockets"),
                                          "GPU 0 of gpu-02 had Xid error 79."));
}

TEST_F(LiveJobs, ACompletionErrorIsKeptOnceWithItsPeerUntilTheJobOutlivesIt) {
  begin_and_learn();
  wire::JobReport peer;
  add_event(peer, 1).mutable_bootstrap()->add_addresses("10.0.0.2");
  feed->send(1, peer);
  wire::JobReport report;
  for (const uint32_t port : {4000, 4001}) {
    wire::LogEvent::CompletionError& error = *add_event(report, 0).mutable_completion_error();
    error.set_peer("10.0.0.2");
    error.set_peer_port(port);
    error.set_status(12);
  }
  report.mutable_events(1)->set_at_us(feed->agent_us(0) - Duration(10min).count());
  feed->send(0, report);
  feed->run(2s);
  feed->send(0, report);
  feed->run(1s);
  ASSERT_THAT(job().errors, SizeIs(1));
  EXPECT_EQ(job().errors[0].error.host, "gpu-01");
  EXPECT_EQ(job().errors[0].peer_host, "gpu-02");
  EXPECT_EQ(job().verdict(), Verdict::kFailed);
  EXPECT_THAT(job().findings[0].evidence, Contains(HasSubstr("well under way")));

  feed->run(65s);
  feed->send(0, report);
  feed->run(1s);
  EXPECT_THAT(job().errors, IsEmpty());
  EXPECT_EQ(job().verdict(), Verdict::kHealthy);
}

TEST_F(LiveJobs, RaggedColumnsAndWildNumbersLeaveItInconclusive) {
  begin();
  feed->silent_hosts = {0, 1, 2, 3};
  for (int second = 0; second < 10; ++second) {
    wire::JobReport report;
    wire::Timings& timings = *report.add_processes()->add_timings();
    timings.set_type(second % 2 == 0 ? "step" : "AllReduce");
    timings.set_rank(UINT32_MAX);
    timings.set_ranks(UINT32_MAX);
    for (const int64_t it : {INT64_MAX - second, INT64_MAX, INT64_MIN}) timings.add_sequences(it);
    timings.add_durations_us(UINT64_MAX);
    timings.add_ages_ms(UINT32_MAX);
    add_event(report, 0).set_at_us(INT64_MIN);
    feed->send(0, report);
    feed->run(1s);
  }
  EXPECT_EQ(job().verdict(), Verdict::kInconclusive);
  EXPECT_TRUE(nothing_has_opened());
}

}  // namespace
}  // namespace fabricscope::analyzer
