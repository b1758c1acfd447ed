#include <functional>

#include "tests/jobs/examining.h"

namespace fabricscope::jobs {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Replicas of two stages that pass two microbatches forwards and then back. Rank = 4 stage +
// replica.
struct PipelineTable {
  std::function<double(int step, int replica, int stage, bool backward, int batch)> work =
      [](auto...) { return 1.0; };
  double slow_hop_s = 0.01;  // of replica 1
  int replicas = 4;
  int steps = 6;
  int absent_rank = -1;

  std::string text() const {
    std::string rows = "optype,rank,stage,dp_rank,step,seq_id,duration,start_ts\r\n";
    for (int step = 0; step < steps; ++step) {
      std::vector<std::array<double, 2>> ready(replicas);
      const auto put = [&](const std::string& type, int replica, int stage, int batch, double end) {
        const int rank = 4 * stage + replica;
        double& start = ready[replica][stage];
        // Each rank has a clock of its own.
        if (rank != absent_rank)
          rows += fmt::format("{},{},{},{},{},{},{},{}\r\n", type, rank, stage, replica, step,
                              batch, end - start, start + 1000 * rank);
        start = end;
      };
      for (int i = 0; i < replicas * 4; ++i) {
        const int replica = i / 4;
        const int from = i / 2 % 2;
        const int batch = i % 2;
        const std::string way = from == 1 ? "backward" : "forward";
        const auto compute = [&](int stage) {
          put(way + "-compute", replica, stage, batch,
              ready[replica][stage] + work(step, replica, stage, from == 1, batch));
        };
        compute(from);
        const double end =
            std::max(ready[replica][0], ready[replica][1]) + (replica == 1 ? slow_hop_s : 0.01);
        put(way + "-send", replica, from, batch, end);
        put(way + "-recv", replica, 1 - from, batch, end);
        compute(1 - from);
      }
      for (int stage = 0; stage < 2; ++stage) {
        double last = 0;
        for (const auto& it : ready) last = std::max(last, it[stage]);
        for (int replica = 0; replica < replicas; ++replica)
          put("grads-reduce-scatter", replica, stage, 0, last + 0.1);
      }
    }
    return rows;
  }
};

JobFinding diagnose_table(const std::string& text) {
  const auto examiner = make_operation_table_examiner();
  EXPECT_STREQ(testing::offer(*examiner, "trace.csv", text).value(), "operation_table");
  return examiner->conclude().at(0);
}

double rank_5_takes_double(int, int replica, int stage, bool, int) {
  return replica == 1 && stage == 1 ? 2 : 1;
}

TEST(OperationTableDiagnosis, EvenWorkIsHealthyWhateverTheClocks) {
  const JobFinding finding = diagnose_table(PipelineTable().text());
  EXPECT_EQ(finding.verdict, Verdict::kHealthy);
  EXPECT_NEAR(finding.slowdown.value_or(0), 1, 0.001);
}

TEST(OperationTableDiagnosis, NamesTheSlowRankAndNotThoseThatWaitForIt) {
  const JobFinding finding =
      diagnose_table(PipelineTable{rank_5_takes_double}.text() + "forward-compute,1,0");
  EXPECT_EQ(finding.verdict, Verdict::kStraggler);
  EXPECT_THAT(testing::culprit_ranks(finding), ElementsAre(5));
  // Four passes of 2 and two of 1, against six of the mean.
  EXPECT_NEAR(finding.slowdown.value_or(0), 10 / (6 * 1.125), 0.02);
  EXPECT_THAT(finding.coverage, HasSubstr("Could not read 1 row"));
}

TEST(OperationTableDiagnosis, UnevenWorkAndPausesHaveNoCulprit) {
  const std::vector<std::pair<PipelineTable, const char*>> cases = {
      {{[](int, int, int stage, bool, int) { return 1.0 + stage; }}, "Stage 1 has more work"},
      {{[](int step, int replica, int, bool, int) { return replica == step % 4 ? 2 : 1; }},
       "moves from rank to rank"},
      {{[](int, int replica, int, bool, int) { return replica == 2 ? 2 : 1; }},
       "always falls on ranks 2 and 6"},
      {{[](int step, int replica, int stage, bool backward, int batch) {
         return replica == step % 4 && stage == 0 && !backward && batch == 0 ? 4 : 1;
       }},
       "pause in passing"}};
  for (const auto& [table, summary] : cases) {
    const JobFinding finding = diagnose_table(table.text());
    EXPECT_EQ(finding.verdict, Verdict::kWorkloadImbalance) << summary;
    EXPECT_THAT(finding.summary, HasSubstr(summary));
    EXPECT_THAT(finding.culprits, IsEmpty());
  }
}

TEST(OperationTableDiagnosis, ASlowLinkIsNotASlowRank) {
  const JobFinding finding = diagnose_table(PipelineTable{.slow_hop_s = 1}.text());
  EXPECT_EQ(finding.verdict, Verdict::kSlowNetwork);
  EXPECT_THAT(finding.summary, HasSubstr("forward-send of rank 1"));
  EXPECT_THAT(finding.culprits, IsEmpty());
}

TEST(OperationTableDiagnosis, TooLittleEvidenceIsInconclusive) {
  const std::vector<PipelineTable> cases = {
      {.work = rank_5_takes_double, .absent_rank = 5},
      {.work = [](int, int, int stage, bool, int) { return 2.0 - stage; }, .replicas = 1},
      {.steps = 1}};
  for (const PipelineTable& table : cases)
    EXPECT_EQ(diagnose_table(table.text()).verdict, Verdict::kInconclusive);
}

TEST(OperationTableDiagnosis, KeepsJobsApartAndRefusesWhatIsNoTable) {
  const auto examiner = make_operation_table_examiner();
  const std::string header = "optype,rank,stage,dp_rank,step,seq_id,duration,start_ts\n";
  EXPECT_EQ(testing::offer(*examiner, "a.csv", "rank,step\n1,2\n").value(), nullptr);
  EXPECT_FALSE(testing::offer(*examiner, "b.csv", header + "gc,0,0,0,0,0,nan,0\n"));
  for (const char* path : {"c.csv", "d.csv"})
    EXPECT_TRUE(
        testing::offer(*examiner, path, header + "gc,4000000000,4294967295,4294967295,0,0,1,0\n"));
  EXPECT_EQ(examiner->conclude().size(), 2);
}

}  // namespace
}  // namespace fabricscope::jobs
