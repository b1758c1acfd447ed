#include "agent/jobs/job_watch.h"

#include <set>

#include "agent/jobs/dcgm.h"
#include "agent/jobs/job_files.h"
#include "agent/jobs/step.h"
#include "common/jobs/log_event.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

api::Step posted_step(uint32_t rank, uint32_t number, uint32_t pid) {
  api::Step step;
  step.set_job("train");
  step.set_rank(rank);
  step.set_ranks(1024);
  step.set_step(number);
  step.set_seconds(0.5);
  step.set_communication_seconds(0.125);
  step.set_pid(pid);
  return step;
}

std::vector<int64_t> whole_sequences(const wire::Timings& timings) {
  std::vector<int64_t> sequences;
  for (const int64_t it : timings.sequences()) {
    sequences.push_back(it + (sequences.empty() ? 0 : sequences.back()));
  }
  return sequences;
}

class WatchedJobs : public ::testing::Test {
 protected:
  WatchedJobs() { scratch_.write("proc/uptime", "10000.00 5.00\n"); }

  void set_process(uint32_t pid, char state, int started_s = 100, uint32_t flags = 0) const {
    scratch_.write(fmt::format("proc/{}/stat", pid),
                   fmt::format("{} (a) T (b) {} 1 2 3 0 -1 {} 0 0 0 0 0 0 0 0 20 0 1 0 {} 9 9\n",
                               pid, state, flags, started_s * ::sysconf(_SC_CLK_TCK)));
    scratch_.write(fmt::format("proc/{}/cgroup", pid), "0::/slurmstepd.scope/job_4711/step_0\n");
  }

  std::optional<wire::JobReport> cut(Duration after = JobWatch::kReportInterval) {
    now_ += after;
    if (files_) files_->pass(now_);
    return watch_.cut(now_);
  }

  void follow_files(bool shared = true) {
    files_.emplace(JobOptions{.inspector_files = {scratch_.path() / "{job}/*.log"},
                              .log_files = {scratch_.path() / "slurm-{job}.out"},
                              .files_are_shared = shared},
                   std::vector<std::string>{"gpu-01.example.org"},
                   [this](const std::function<void(JobWatch&)>& use) { use(watch_); });
  }

  static std::string inspector_line(const std::string& host, int sequence) {
    return fmt::format(
        R"({{"header":{{"id":"0xab","rank":2,"n_ranks":8,"nnodes":4}},"metadata":{{"hostname":"{}",)"
        R"("pid":50}},"coll_perf":{{"coll":"AllReduce","coll_sn":{},"coll_msg_size_bytes":4096,)"
        R"("coll_exec_time_us":700}}}})"
        "\n",
        host, sequence);
  }

  testing::Scratch scratch_;
  Time now_ = wall_time();
  JobWatch watch_{"gpu-01", ProcessFiles(scratch_.path() / "proc"), now_};
  std::optional<JobFiles> files_;
};

TEST_F(WatchedJobs, AHostWithNoJobSaysNothing) {
  watch_.set_queue_pairs(now_, {});
  watch_.set_gpus({wire::GpuReport()});
  watch_.set_problem("files", "cannot read");
  EXPECT_FALSE(cut());
  EXPECT_FALSE(cut(2min));
}

TEST_F(WatchedJobs, StepsThenHeartbeatsWithTheStateUntilTheProcessExits) {
  set_process(50, 'S');
  testing::must(watch_.add_step(now_, posted_step(3, 7, 50)));
  testing::must(watch_.add_step(now_ + 500ms, posted_step(3, 8, 50)));
  const wire::ProcessReport process = cut().value().processes(0);
  EXPECT_EQ(process.job(), "train");
  EXPECT_EQ(process.pid(), 50);
  EXPECT_EQ(process.rank(), 3);
  EXPECT_EQ(process.state(), wire::ProcessReport::STATE_RUNNING);
  EXPECT_THAT(process.timings(0).sequences(), ElementsAre(7, 1));
  EXPECT_THAT(process.timings(0).durations_us(), ElementsAre(125'000, 125'000));
  EXPECT_THAT(process.timings(0).step_us(), ElementsAre(500'000, 500'000));
  EXPECT_THAT(process.timings(0).ages_ms(), ElementsAre(2000, 1500));

  EXPECT_THAT(cut().value().processes(0).timings(), IsEmpty());
  set_process(50, 'T');
  EXPECT_EQ(cut().value().processes(0).state(), wire::ProcessReport::STATE_STOPPED);
  // Another process has taken its pid.
  set_process(50, 'R', 200);
  EXPECT_EQ(cut().value().processes(0).state(), wire::ProcessReport::STATE_EXITED);
  EXPECT_FALSE(cut());
  EXPECT_FALSE(cut(1min));
  EXPECT_EQ(watch_.processes(), 0);
}

TEST_F(WatchedJobs, StepsThatStartOverKeepTheirOrder) {
  for (const uint32_t number : {98, 99, 0, 1})
    testing::must(watch_.add_step(now_, posted_step(0, number, 0)));
  EXPECT_THAT(whole_sequences(cut().value().processes(0).timings(0)), ElementsAre(98, 99, 0, 1));
}

TEST_F(WatchedJobs, AFinishedProcessIsReportedOnce) {
  set_process(50, 'S');
  api::Step step = posted_step(0, 1, 50);
  step.set_finished(true);
  testing::must(watch_.add_step(now_, step));
  EXPECT_EQ(cut().value().processes(0).state(), wire::ProcessReport::STATE_FINISHED);
  EXPECT_FALSE(cut());
}

TEST_F(WatchedJobs, PidsOfContainersAreNotTakenForThisHosts) {
  set_process(7, 'S', 1, 0x0020'8040);
  set_process(50, 'S');
  for (uint32_t step = 0; step < 2; ++step) {
    uint32_t rank = 0;
    for (const uint32_t pid : {7, 7, 50, 50}) {
      testing::must(watch_.add_step(now_, posted_step(rank++, step, pid)));
    }
  }
  std::map<uint32_t, uint32_t> pids;
  const wire::JobReport report = cut().value();
  for (const wire::ProcessReport& it : report.processes()) {
    pids[it.rank()] = it.pid();
    EXPECT_EQ(it.timings(0).sequences_size(), 2);
    EXPECT_EQ(it.state() == wire::ProcessReport::STATE_UNKNOWN, it.pid() == 0);
  }
  EXPECT_EQ(pids, (std::map<uint32_t, uint32_t>{{0, 0}, {1, 0}, {2, 50}, {3, 0}}));
  cut(JobWatch::kLongestSilence);
  EXPECT_EQ(watch_.processes(), 1);
}

TEST_F(WatchedJobs, APidIsBelievedOnlyIfNoContainersProcessCanHaveGivenIt) {
  const auto set_pids = [this](uint32_t pid, const char* inner) {
    set_process(pid, 'T');
    scratch_.write(fmt::format("proc/{}/status", pid),
                   fmt::format("Name:\tpython\nNSpid:\t{}{}\nNSpgid:\t1\t2\n", pid, inner));
  };
  set_pids(50, "");
  set_pids(51, "\t9");
  set_pids(52, "");
  set_pids(53, "");
  set_pids(9000, "\t700\t50");
  std::filesystem::create_symlink("53", scratch_.path() / "proc/self");
  // The kernel's pids are this host's.
  watch_.set_queue_pairs(now_, {{51, {wire::QueuePair()}}});
  follow_files();
  EXPECT_EQ(cut().value().processes(0).state(), wire::ProcessReport::STATE_STOPPED);

  for (const uint32_t pid : {50, 51, 52, 53})
    testing::must(watch_.add_step(now_, posted_step(pid, 1, pid)));
  scratch_.write("12/gpu-01-pid50.log", inspector_line("gpu-01", 5));
  const wire::JobReport report = cut().value();
  ASSERT_EQ(report.processes_size(), 6);
  for (const wire::ProcessReport& it : report.processes()) {
    if (!it.queue_pairs().empty()) continue;
    EXPECT_EQ(it.state(), it.rank() == 52 ? wire::ProcessReport::STATE_STOPPED
                                          : wire::ProcessReport::STATE_UNKNOWN)
        << it.rank();
  }
}

TEST_F(WatchedJobs, AJobThatHungBeforeTheAgentStartedIsReportedAsSilent) {
  set_process(50, 'T');
  set_process(60, 'S');
  scratch_.write("12/gpu-01-pid50.log", inspector_line("gpu-01", 1));
  follow_files();
  api::Step reminder = posted_step(3, 0, 60);
  reminder.clear_step();
  reminder.clear_seconds();
  testing::must(check_step(reminder));
  testing::must(watch_.add_step(now_, reminder));
  for (int turn = 0; turn < 2; ++turn) {
    const wire::JobReport report = cut().value();
    ASSERT_EQ(report.processes_size(), 2);
    EXPECT_EQ(report.processes(0).job(), "12");
    EXPECT_EQ(report.processes(0).state(), wire::ProcessReport::STATE_STOPPED);
    EXPECT_THAT(report.processes(0).timings(), IsEmpty());
    EXPECT_EQ(report.processes(1).rank(), 3);
  }
}

TEST_F(WatchedJobs, OldTimingsOfAProcessThatHasGoneTellNothing) {
  scratch_.write("12/gpu-01-pid50.log", inspector_line("gpu-01", 1));
  follow_files();
  EXPECT_FALSE(cut());
}

TEST_F(WatchedJobs, TheLastWordsOfAProcessKeepTheJobOfItsControlGroup) {
  set_process(50, 'S');
  watch_.set_queue_pairs(now_, {{50, {wire::QueuePair()}}});
  set_process(50, 'Z');
  cut();
  watch_.add_event(now_, {"", 50, "", now_}, wire::LogEvent());
  EXPECT_EQ(cut().value().events(0).job(), "4711");
}

TEST_F(WatchedJobs, TwoNamesOfOneJobDoNotTakeTurns) {
  set_process(50, 'S');
  const auto job_after = [this](const char* name, Duration after) {
    now_ += after;
    watch_.add_operation(now_, {name, 50, "", now_}, {});
    return cut().value().processes(0).job();
  };
  EXPECT_EQ(job_after("120_3", 0s), "120_3");
  EXPECT_EQ(job_after("123", 0s), "120_3");
  EXPECT_EQ(job_after("124", 2min), "124");
}

TEST_F(WatchedJobs, TheLogsOfShortJobsLeaveRoomForOneThatRuns) {
  for (uint32_t pid = 1000; pid < 1000 + JobWatch::kMostProcesses; ++pid)
    watch_.add_event(now_, {"12", pid, "", now_}, wire::LogEvent());
  cut(1min);
  EXPECT_TRUE(watch_.add_step(now_, posted_step(0, 1, 0)));
}

TEST_F(WatchedJobs, AGpuThatCanNoLongerBeReadIsNoLongerThrottled) {
  testing::must(watch_.add_step(now_, posted_step(0, 1, 0)));
  wire::GpuReport gpu;
  gpu.add_throttle_reasons("hardware slowdown");
  watch_.set_gpus({gpu});
  EXPECT_EQ(cut().value().gpus(0).throttle_reasons_size(), 1);
  watch_.set_gpus({});
  const wire::JobReport report = cut().value();
  ASSERT_EQ(report.gpus_size(), 1);
  EXPECT_THAT(report.gpus(0).throttle_reasons(), IsEmpty());
  EXPECT_EQ(watch_.gpus(), 0);
}

TEST_F(WatchedJobs, ProcessesAreBounded) {
  for (uint32_t rank = 0; rank < JobWatch::kMostProcesses; ++rank) {
    testing::must(watch_.add_step(now_, posted_step(rank, 1, 0)));
  }
  EXPECT_THAT(testing::error_of(watch_.add_step(now_, posted_step(1000, 1, 0))),
              HasSubstr("already follows 512"));
  EXPECT_TRUE(watch_.add_step(now_, posted_step(5, 2, 0)));
  EXPECT_THAT(cut().value().problems(), ElementsAre(HasSubstr("too many")));
}

TEST_F(WatchedJobs, QueuePairsAloneShowAJobAndAreRestatedEachMinute) {
  set_process(50, 'S');
  wire::QueuePair pair;
  pair.set_number(17);
  watch_.set_queue_pairs(now_, {{50, {pair}}});
  const wire::JobReport first = cut().value();
  EXPECT_TRUE(first.lists_queue_pairs());
  EXPECT_EQ(first.processes(0).job(), "4711");
  EXPECT_EQ(first.processes(0).queue_pairs(0).number(), 17);

  watch_.set_queue_pairs(now_, {{50, {pair}}});
  EXPECT_FALSE(cut());
  EXPECT_EQ(cut(1min).value().processes(0).queue_pairs_size(), 1);
  watch_.set_queue_pairs(now_, {});
  const wire::JobReport last = cut().value();
  EXPECT_TRUE(last.lists_queue_pairs());
  EXPECT_THAT(last.processes(), IsEmpty());
  EXPECT_FALSE(cut(1min));
}

TEST_F(WatchedJobs, OnlyThisHostsInspectorLinesAreTakenFromSharedFiles) {
  set_process(50, 'S');
  follow_files();
  EXPECT_FALSE(cut());
  scratch_.write("12/gpu-01-pid50.log", inspector_line("gpu-01", 5) + "{\"cut\n");
  scratch_.write("12/gpu-02-pid50.log", inspector_line("gpu-02", 6));
  scratch_.write("12/all.log", inspector_line("gpu-010", 7) + inspector_line("GPU-01.lan", 8));
  const wire::JobReport report = cut().value();
  ASSERT_EQ(report.processes_size(), 1);
  EXPECT_EQ(report.processes(0).job(), "12");
  const wire::Timings& timings = report.processes(0).timings(0);
  EXPECT_EQ(timings.group(), "0xab");
  EXPECT_THAT(whole_sequences(timings), ElementsAre(5, 8));
  EXPECT_THAT(timings.durations_us(), ElementsAre(700, 700));
  EXPECT_EQ(files_->counts().open_files, 2);
  EXPECT_EQ(files_->counts().bad_lines, 1);
  EXPECT_EQ(files_->problem(), "");

  scratch_.write("12/other.log", "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
  cut();
  EXPECT_THAT(files_->problem(), HasSubstr("other.log as NCCL Inspector's output"));
}

TEST_F(WatchedJobs, APodsFileOnALocalDiskIsTakenWithoutBelievingItsPid) {
  set_process(50, 'T');
  follow_files(false);
  cut();
  scratch_.write("12/worker-0-pid50.log", inspector_line("worker-0", 5));
  EXPECT_EQ(cut().value().processes(0).state(), wire::ProcessReport::STATE_UNKNOWN);
}

TEST_F(WatchedJobs, OnlyEventsOfThisHostLeaveALogAndAreCounted) {
  set_process(50, 'S');
  follow_files();
  cut();
  const std::string channel = "NCCL INFO Channel 00/0 : 1[0] -> 0[0] [send] via NET/Socket/0\n";
  const std::string timeout =
      "[rank3]: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, "
      "OpType=ALLREDUCE)\n";
  scratch_.write("slurm-12.out",
                 "TOKEN=hunter2\ngpu-01:50:51 [0] NCCL INFO NCCL_X set by environment to hunter2\n"
                 "gpu-01:50:51 [0] " +
                     channel + "gpu-01:50:51 [0] " + channel + timeout + "gpu-02:50:51 [0] " +
                     channel + timeout);
  scratch_.write("slurm-13.out", timeout);
  const wire::JobReport report = cut().value();
  EXPECT_THAT(report.SerializeAsString(), ::testing::Not(HasSubstr("hunter2")));
  ASSERT_EQ(report.events_size(), 2);
  EXPECT_EQ(report.events(0).job(), "12");
  EXPECT_EQ(report.events(0).connection().network(), "Socket");
  EXPECT_EQ(report.events(0).count(), 2);
  EXPECT_EQ(report.events(0).at_us(), report.at_us());
  EXPECT_EQ(report.events(1).timeout().rank(), 3);
  EXPECT_EQ(report.events(1).count(), 1);
  EXPECT_FALSE(cut());
  EXPECT_EQ(cut(1min).value().events_size(), 2);
}

TEST_F(WatchedJobs, AnOldLogTellsOnlyOfProcessesThatWroteItAndStillRun) {
  set_process(50, 'S');
  set_process(51, 'S', 9900);
  std::string log;
  for (const int pid : {50, 51, 52}) {
    log += fmt::format("gpu-01:{}:1 [0] NCCL INFO Using network Socket\n", pid);
  }
  std::filesystem::last_write_time(scratch_.write("slurm-12.out", log),
                                   std::chrono::file_clock::now() - 1h);
  follow_files();
  const wire::JobReport report = cut().value();
  ASSERT_EQ(report.events_size(), 1);
  EXPECT_EQ(report.events(0).pid(), 50);
  EXPECT_LT(report.events(0).at_us(), to_micros(now_ - 59min));
}

TEST(StandingLogEvents, ChatterCannotCrowdOutAnError) {
  StandingEvents events;
  for (uint32_t count = 0; count < 1000; ++count) {
    events.add(
        jobs::to_event({.event = jobs::NcclWarning{std::to_string(count) + "\xff"}}).value());
    events.add(jobs::to_event({.event = jobs::NcclCall{count}}).value());
  }
  const jobs::CompletionError error{.peer = "10.0.0.2", .status = 12, .vendor_error = 129};
  EXPECT_TRUE(events.add(jobs::to_event({.host = "gpu-01", .event = error}).value()));
  wire::JobReport report;
  events.report("12", false, report);
  ASSERT_EQ(report.events_size(), StandingEvents::kMostOfKind + 2);
  EXPECT_EQ(report.events(0).warning(), "0?");
  EXPECT_EQ(report.events(1).call_count(), 999);
  const auto back =
      std::get<jobs::CompletionError>(jobs::from_event(*report.events().rbegin()).event);
  EXPECT_EQ(back.host, "gpu-01");
  EXPECT_EQ(back.peer, "10.0.0.2");
  EXPECT_EQ(back.vendor_error, 129);
}

TEST(StandingLogEvents, LongOnesAreFewer) {
  StandingEvents events;
  size_t kept = 0;
  for (size_t size = 2000; size < 2064; ++size) {
    wire::LogEvent event;
    event.set_network(std::string(size, 'x'));
    kept += events.add(event) ? 1 : 0;
  }
  EXPECT_EQ(kept, 8);
}

TEST(ThinnedTimings, MembersThatCutAtDifferentTimesKeepMostlyTheSame) {
  const auto kept = [](uint64_t first_cut) {
    std::set<int64_t> sequences;
    for (uint64_t from = first_cut; from < 10'000; from += 1000) {
      TimingSeries series({});
      for (uint64_t it = from; it < from + 1000; ++it) series.add({.sequence = it});
      const wire::Timings timings = series.report(Time());
      const std::vector<int64_t> own = whole_sequences(timings);
      EXPECT_LE(own.size(), TimingSeries::kMostKept + 1);
      EXPECT_EQ(own.size() + timings.thinned(), 1000);
      EXPECT_EQ(own.back(), from + 999);
      sequences.insert(own.begin(), own.end());
    }
    return sequences;
  };
  const std::set<int64_t> one = kept(0);
  const std::set<int64_t> other = kept(400);
  // By chance they would share 5%.
  EXPECT_GT(std::count_if(one.begin(), one.end(), [&](int64_t it) { return other.contains(it); }),
            one.size() * 85 / 100);
}

TEST(PostedSteps, WhatIsWrongIsNamed) {
  const auto problem = [](void (*change)(api::Step&)) {
    api::Step step = posted_step(0, 0, 0);
    change(step);
    return testing::error_of(check_step(step));
  };
  EXPECT_EQ(problem([](api::Step&) {}), "(no error)");
  EXPECT_THAT(problem([](api::Step& it) { it.set_job("a\nb"); }), HasSubstr("'job'"));
  EXPECT_THAT(problem([](api::Step& it) { it.clear_rank(); }), HasSubstr("'rank' is missing"));
  EXPECT_THAT(problem([](api::Step& it) { it.set_rank(1024); }), HasSubstr("from 0 to 1023"));
  EXPECT_THAT(problem([](api::Step& it) { it.clear_ranks(); }), HasSubstr("'ranks'"));
  EXPECT_THAT(problem([](api::Step& it) { it.clear_step(); }), HasSubstr("'step' is missing"));
  EXPECT_THAT(problem([](api::Step& it) { it.set_seconds(NAN); }), HasSubstr("'seconds'"));
  EXPECT_THAT(problem([](api::Step& it) { it.set_communication_seconds(125); }),
              HasSubstr("the step's 0.5 seconds"));
  EXPECT_THAT(problem([](api::Step& it) { it.set_bytes(-1); }), HasSubstr("'bytes'"));
}

TEST(ControlGroups, NameSlurmsJobOrThePod) {
  const std::string uid = "0a1b2c3d-1111-2222-3333-444455556666";
  EXPECT_EQ(job_in_control_groups("5:pids:/\n4:memory:/slurm/uid_10/job_47/step_0\n"), "47");
  EXPECT_EQ(job_in_control_groups("0::/kubepods/burstable/pod" + uid + "/abc\n"), uid);
  EXPECT_EQ(job_in_control_groups("0::/kubepods.slice/kubepods-pod0a1b2c3d_1111_2222_3333_"
                                  "444455556666.slice/cri-containerd-abc.scope\n"),
            uid);
  EXPECT_EQ(job_in_control_groups("0::/kubepods/pod" + uid + "/slurmstepd.scope/job_9\n"), "9");
  EXPECT_EQ(job_in_control_groups("0::/system.slice/job_runner.service\n"), "");
}

TEST(DcgmScrapes, OldAndNewNamesAreReadAndOnlyAFreshXidHasATime) {
  const auto sample = [](const char* field, int gpu, const char* value) {
    return fmt::format(
        "# TYPE DCGM_FI_DEV_{0} gauge\n"
        "DCGM_FI_DEV_{0}{{gpu=\"{1}\",UUID=\"GPU-{1}\",modelName=\"A }} B\",vgpu=\"9\"}} {2}\n",
        field, gpu, value);
  };
  std::string text = sample("SM_CLOCK", 0, "1410") + sample("GPU_TEMP", 0, "88") +
                     sample("CLOCK_THROTTLE_REASONS", 0, "73") + sample("XID_ERRORS", 0, "13") +
                     sample("SM_CLOCK_HERTZ", 1, "1.98e+09") + sample("GPU_TEMP_CELSIUS", 1, "40") +
                     sample("CLOCKS_EVENT_REASONS", 1, "1") + sample("GPU_TEMP", 2, "NaN");
  DcgmReader reader;
  auto gpus = testing::must(reader.read(testing::kStart, text));
  ASSERT_EQ(gpus.size(), 2);
  EXPECT_EQ(gpus[0].uuid(), "GPU-0");
  EXPECT_EQ(gpus[0].sm_clock_mhz(), 1410);
  EXPECT_EQ(gpus[0].temperature_c(), 88);
  EXPECT_THAT(gpus[0].throttle_reasons(),
              ElementsAre("hardware slowdown", "hardware thermal slowdown"));
  EXPECT_EQ(gpus[1].sm_clock_mhz(), 1980);
  EXPECT_EQ(gpus[1].temperature_c(), 40);
  EXPECT_TRUE(gpus[1].throttling_known());
  EXPECT_THAT(gpus[1].throttle_reasons(), IsEmpty());
  EXPECT_FALSE(gpus[1].has_xid());

  text += sample("XID_ERROR", 1, "79");
  testing::must(reader.read(testing::kStart + 10s, text));
  gpus = testing::must(reader.read(testing::kStart + 20s, text));
  EXPECT_EQ(gpus[0].xid(), 13);
  EXPECT_EQ(gpus[0].xid_at_us(), 0);
  EXPECT_EQ(gpus[1].xid_at_us(), to_micros(testing::kStart + 10s));
  EXPECT_THAT(testing::error_of(reader.read(testing::kStart, "<html>\n")), HasSubstr("no GPU"));
}

}  // namespace
}  // namespace fabricscope::agent
