#include "analyzer/jobs/stragglers/collective_timings.h"

#include "tests/jobs/examining.h"
#include "tests/jobs/model_job.h"

namespace fabricscope::jobs {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::ModelJob;

struct WatchedJob {
  explicit WatchedJob(const ModelJob::Shape& shape = {}) : job(shape, 1) {}

  TimingVerdict run(int steps, uint32_t silent = UINT32_MAX) {
    for (int i = 0; i < steps; ++i) {
      job.step([&](const CompletedOperation& it, Time end) {
        if (it.process != silent) timings.add(it, end);
      });
    }
    return timings.verdict(Time(from_seconds(job.elapsed_s())));
  }

  ModelJob job;
  CollectiveTimings timings;
};

TEST(CollectiveTiming, FollowsLatenessToItsRootAndLetsGoWhenItEnds) {
  WatchedJob it;
  EXPECT_EQ(it.run(2).verdict(), Verdict::kInconclusive);
  EXPECT_EQ(it.run(6).verdict(), Verdict::kHealthy);
  it.job.pace[13] = 1.3;
  EXPECT_THAT(it.run(2).late, IsEmpty());
  const TimingVerdict verdict = it.run(6);
  EXPECT_EQ(verdict.verdict(), Verdict::kStraggler);
  ASSERT_EQ(verdict.late.size(), 1);
  EXPECT_EQ(verdict.late[0].process, 13);
  EXPECT_EQ(verdict.held_up, 3);
  EXPECT_NEAR(verdict.slowdown.value_or(0), 1.22, 0.06);
  it.job.pace[13] = 1;
  EXPECT_EQ(it.run(12).verdict(), Verdict::kHealthy);
}

TEST(CollectiveTiming, DoesNotBlameThePeersOfARankThatIsSilent) {
  WatchedJob it;
  it.job.pace[13] = 1.3;
  EXPECT_EQ(it.run(10, 13).cause, TimingCause::kUntraced);
}

TEST(CollectiveTiming, NamesASlowHostButNotHalfOfTheJob) {
  WatchedJob it;
  std::fill_n(it.job.pace.begin(), 4, 1.3);
  const TimingVerdict verdict = it.run(10);
  EXPECT_EQ(verdict.verdict(), Verdict::kStraggler);
  EXPECT_EQ(verdict.late.size(), 4);
  std::fill_n(it.job.pace.begin(), 16, 1.3);
  EXPECT_EQ(it.run(12).cause, TimingCause::kHeavyPart);
}

TEST(CollectiveTiming, UnevenWorkAndPausesHaveNoCulprit) {
  EXPECT_EQ(WatchedJob({.work_spread = 0.2}).run(12).cause, TimingCause::kMovingWork);
  WatchedJob it;
  it.run(5);
  it.job.pace[13] = 4;
  it.run(1);
  it.job.pace[13] = 1;
  EXPECT_EQ(it.run(5).cause, TimingCause::kPauses);
}

TEST(CollectiveTiming, ATransferIsSlowAgainstLikeGroupsOrItsOwnPast) {
  WatchedJob one;
  one.job.stretch[9] = 3;
  const TimingVerdict verdict = one.run(8);
  EXPECT_EQ(verdict.verdict(), Verdict::kSlowNetwork);
  ASSERT_EQ(verdict.slow_transfers.size(), 1);
  EXPECT_EQ(verdict.slow_transfers[0].operation.group, 9);
  EXPECT_THAT(verdict.late, IsEmpty());
  WatchedJob all;
  all.run(6);
  std::fill_n(all.job.stretch.begin() + 8, 4, 3);
  EXPECT_EQ(all.run(7).slow_transfers.size(), 4);
}

// Four replicas of two stages, with ranks 0-3 in the first. Its pairs also reduce the embeddings.
TimingVerdict judge_pipeline(const std::function<bool(uint32_t)>& slow) {
  CollectiveTimings timings;
  for (uint32_t i = 0; i < 64; ++i) {
    const uint32_t rank = i % 8;
    const auto report = [&](uint32_t group, uint32_t size, bool waits, bool send = false) {
      timings.add(
          {rank, rank + 1, group, 0, !send, size, size, i / 8, 1 << 20, waits ? 310ms : 10ms, send},
          Time(i / 8 * 1s));
    };
    const bool waits_for_twin = !slow(rank) && slow(rank ^ 4);
    const bool stage_is_slow = slow(4) && slow(5);
    report(2 + rank % 4, 2, waits_for_twin && !stage_is_slow, true);
    report(2 + rank % 4, 2, waits_for_twin && stage_is_slow);
    report(rank / 4, 4, !slow(rank) && !waits_for_twin);
  }
  return timings.verdict(Time(8s));
}

TEST(CollectiveTiming, APipelinesOtherStagesAndAHeavyStageAreNotToBlame) {
  const TimingVerdict verdict = judge_pipeline([](uint32_t rank) { return rank == 1; });
  EXPECT_EQ(verdict.verdict(), Verdict::kStraggler);
  ASSERT_EQ(verdict.late.size(), 1);
  EXPECT_EQ(verdict.late[0].process, 1);
  EXPECT_EQ(judge_pipeline([](uint32_t rank) { return rank >= 4; }).cause, TimingCause::kHeavyPart);
}

TEST(CollectiveTiming, BoundsItsMembersAndForgetsTheSilent) {
  CollectiveTimings timings({.most_memberships = 2});
  for (uint32_t i = 0; i < 3; ++i)
    timings.add({.process = i, .group_size = 4'000'000'000, .duration = 1s}, Time());
  EXPECT_EQ(timings.refused(), 1);
  EXPECT_EQ(timings.verdict(Time(1h)).verdict(), Verdict::kInconclusive);
  timings.add({.process = 2, .group_size = 2, .duration = 1s}, Time(1h));
  EXPECT_EQ(timings.refused(), 1);
}

// Each host's clock is an hour ahead of the last one's. Rank 2 is slow by `pace`.
JobFinding diagnose_inspector(const ModelJob::Shape& shape, double pace, bool at_teardown = false) {
  ModelJob job(shape, 1);
  job.pace[2] = pace;
  std::map<uint32_t, std::string> files;
  const auto write = [&](const CompletedOperation& it, Time end) {
    files[it.process] += fmt::format(
        R"({{"header":{{"id":"0x{}","rank":{},"n_ranks":{},"nnodes":{}}},"metadata":{{"dump_timestamp_us":{},)"
        R"("hostname":"gpu{}","pid":{}}},"coll_perf":{{"coll":"AllReduce","coll_sn":{},)"
        R"("coll_msg_size_bytes":{},"coll_exec_time_us":{}}}}})"
        "\r\n",
        it.group, it.group < shape.hosts ? it.process % shape.gpus : it.host - 1, it.group_size,
        it.group_hosts, to_micros((at_teardown ? Time() : end) + it.host * 1h), it.host,
        70 + it.process % shape.gpus, it.sequence, it.bytes, it.duration.count());
  };
  for (int step = 0; step < 24; ++step) job.step(write);
  const auto examiner = make_inspector_examiner();
  for (const auto& [process, text] : files)
    EXPECT_STREQ(testing::offer(*examiner, "a.log", text + R"({"header":{"id)").value(),
                 "nccl_inspector");
  const std::vector<JobFinding> findings = examiner->conclude();
  EXPECT_EQ(findings.size(), 1);
  return findings.at(0);
}

TEST(InspectorDiagnosis, LostRecordsAreCoverageAndNotEvidence) {
  const ModelJob::Shape lossy{.hosts = 6, .gpus = 1, .loss = 0.4};
  const JobFinding finding = diagnose_inspector(lossy, 1.5);
  EXPECT_THAT(testing::culprit_ranks(finding), ElementsAre(2));
  EXPECT_NEAR(finding.slowdown.value_or(0), 1.4, 0.1);
  EXPECT_THAT(finding.coverage, HasSubstr("% of the ranks' records"));
  EXPECT_EQ(diagnose_inspector(lossy, 1).verdict, Verdict::kHealthy);
}

TEST(InspectorDiagnosis, GivesNoJobRankWithoutTheWorldCommunicator) {
  const JobFinding finding = diagnose_inspector({.hosts = 2, .gpus = 2, .layers = 1}, 1.5);
  ASSERT_EQ(finding.culprits.size(), 1);
  EXPECT_EQ(finding.culprits[0].rank, std::nullopt);
  EXPECT_EQ(finding.culprits[0].host, "gpu2");
  EXPECT_THAT(finding.culprits[0].reason, HasSubstr("pid 70"));
}

TEST(InspectorDiagnosis, OutputAtTeardownGivesNoSlowdownAndNoCleanBill) {
  const JobFinding finding = diagnose_inspector({.hosts = 4, .gpus = 1}, 1.5, true);
  EXPECT_THAT(testing::culprit_ranks(finding), ElementsAre(2));
  EXPECT_EQ(finding.slowdown, std::nullopt);
  EXPECT_EQ(diagnose_inspector({.hosts = 4, .gpus = 1}, 1, true).verdict, Verdict::kInconclusive);
}

// Four ranks and 240 operations, in which the others wait for rank 3 while `late(operation)`.
JobFinding diagnose_waits(bool (*late)(int), int rank_3_reports) {
  std::string lines;
  for (int sn = 0; sn < 240; ++sn) {
    for (int rank = 0; rank < (sn < rank_3_reports ? 4 : 3); ++rank) {
      lines += fmt::format(
          R"({{"header":{{"id":"0x1","rank":{0},"n_ranks":4,"nnodes":4}},"metadata":{{"dump_timestamp_us":{1},)"
          R"("hostname":"gpu{0}","pid":7}},"coll_perf":{{"coll":"AllReduce","coll_sn":{2},)"
          R"("coll_msg_size_bytes":1000000,"coll_exec_time_us":{3}}}}})"
          "\n",
          rank, 1'000'000 + sn * 100'000, sn, 10'000 + (late(sn) && rank != 3 ? 40'000 : 0));
    }
  }
  const auto examiner = make_inspector_examiner();
  EXPECT_TRUE(testing::offer(*examiner, "a.log", lines));
  return examiner->conclude().at(0);
}

TEST(InspectorDiagnosis, ARankThatRecoversIsStillNamedAndOneThatFallsSilentBlamesNoLink) {
  EXPECT_THAT(testing::culprit_ranks(diagnose_waits([](int sn) { return sn < 160; }, 240)),
              ElementsAre(3));
  EXPECT_EQ(diagnose_waits([](int sn) { return sn >= 120; }, 110).verdict, Verdict::kInconclusive);
  EXPECT_EQ(diagnose_waits([](int) { return false; }, 110).verdict, Verdict::kInconclusive);
  EXPECT_EQ(diagnose_waits([](int) { return false; }, 240).verdict, Verdict::kHealthy);
}

TEST(InspectorDiagnosis, RefusesWhatIsNoRecord) {
  const auto examiner = make_inspector_examiner();
  EXPECT_EQ(testing::offer(*examiner, "a.json", R"({"header":{}})").value(), nullptr);
  EXPECT_THAT(testing::offer(*examiner, "b.log", R"({"header":{"n_ranks":2},"coll_perf":{}})")
                  .error()
                  .message,
              HasSubstr("line 1"));
  EXPECT_THAT(examiner->conclude(), IsEmpty());
}

// Odd ranks count from a base time that follows their events, and even ones from 1970.
JobFinding diagnose_kineto(double pace, bool named_groups, uint32_t traces = 8) {
  ModelJob job({.hosts = 4, .gpus = 2}, 1);
  job.pace[5] = pace;
  std::map<uint32_t, std::string> events;
  const auto origin = [](uint32_t rank) { return rank % 2 == 1 ? 0.25 : 1.7e15; };
  for (int step = 0; step < 4; ++step) {
    for (uint32_t rank = 0; rank < 8; ++rank)
      events[rank] += fmt::format(R"({{"name":"ProfilerStep#{}","ts":{},"dur":9e5}},)", step,
                                  origin(rank) + job.elapsed_s() * 1e6);
    job.step([&](const CompletedOperation& it, Time end) {
      const std::string group =
          fmt::format(R"("Process Group Name":"{}","Group size":{})", it.group, it.group_size);
      events[it.process] += fmt::format(
          R"({{"args":{{{}}},"ts":{},"dur":{},"cat":"kernel","name":"ncclDevKernel_AllReduce_Sum_f32"}},)",
          named_groups ? group : "",
          origin(it.process) + static_cast<double>(to_micros(end - it.duration)),
          it.duration.count());
    });
  }
  const auto examiner = make_kineto_examiner();
  for (uint32_t rank = 0; rank < traces; ++rank) {
    const std::string text = fmt::format(
        R"({{"traceEvents":[{}7],"distributedInfo":{{"rank":{},"world_size":8}}{}}})", events[rank],
        rank, rank % 2 == 1 ? R"(,"baseTimeNanoseconds":1700000000000000000)" : "");
    EXPECT_STREQ(testing::offer(*examiner, "trace.json", text).value(), "kineto");
  }
  return examiner->conclude().at(0);
}

TEST(KinetoDiagnosis, NamesTheLateRankWhateverTheTimeOrigin) {
  for (const bool named_groups : {true, false}) {
    EXPECT_THAT(testing::culprit_ranks(diagnose_kineto(1.5, named_groups)), ElementsAre(5));
    EXPECT_EQ(diagnose_kineto(1, named_groups).verdict, Verdict::kHealthy);
  }
}

TEST(KinetoDiagnosis, SomeOfTheRanksClearNobody) {
  for (const uint32_t traces : {1, 2, 5}) {
    const JobFinding finding = diagnose_kineto(1.5, true, traces);
    EXPECT_EQ(finding.verdict, Verdict::kInconclusive) << traces;
    EXPECT_THAT(finding.coverage, HasSubstr(fmt::format("{} of 8 ranks", traces)));
  }
}

TEST(KinetoDiagnosis, TwoRunsOfTheSameStepsAreKeptApart) {
  const auto examiner = make_kineto_examiner();
  for (const auto& [rank, hour] : {std::pair(0, 1), {0, 2}, {1, 1}, {2, 2}, {2, 1}}) {
    EXPECT_TRUE(testing::offer(
        *examiner, "t.json",
        fmt::format(
            R"({{"distributedInfo":{{"rank":{},"world_size":3}},"traceEvents":[],"baseTimeNanoseconds":{}}})",
            rank, hour * 3'600'000'000'000)));
  }
  const std::vector<JobFinding> findings = examiner->conclude();
  ASSERT_EQ(findings.size(), 2);
  EXPECT_THAT(findings[0].coverage, HasSubstr("3 of 3 ranks"));
  EXPECT_THAT(findings[1].coverage, HasSubstr("2 of 3 ranks"));
}

TEST(KinetoDiagnosis, TellsForeignDamagedAndRanklessTracesApart) {
  const auto examiner = make_kineto_examiner();
  EXPECT_EQ(testing::offer(*examiner, "a.json", R"({"traceEvents":[{"name":"paint"}]})").value(),
            nullptr);
  EXPECT_FALSE(
      testing::offer(*examiner, "b.json", R"({"schemaVersion":1,"traceEvents":[{"ts":1})"));
  EXPECT_TRUE(testing::offer(*examiner, "c.json", R"({"distributedInfo":{},"traceEvents":[]})"));
  EXPECT_THAT(examiner->conclude().at(0).coverage, HasSubstr("no rank"));
}

}  // namespace
}  // namespace fabricscope::jobs
