#include "common/jobs/nccl_tests.h"

#include <functional>

#include "tests/jobs/examining.h"

namespace fabricscope::jobs::nccl_tests_test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const std::string kColumns =
    "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n";
const std::string kFooter = "# Out of bounds values : 0 OK\n# Avg bus bandwidth : 1\n";

// It dies after its header if it has no speed.
std::string run(const std::vector<int>& hosts, double speed, const char* test = "all_reduce_perf") {
  std::string text =
      fmt::format("# Collective test starting: {}\n# nThread 1 nGpus 1 minBytes 8\n", test);
  for (const int host : hosts) {
    text += fmt::format("#  Rank  0 Group  0 Pid 7 on     n{} device  0 [0x1b] H100\n", host);
  }
  text += kColumns;
  if (speed == 0) return text;
  return text + fmt::format("8388608 2097152 float sum -1 9 {0} {0} 0 9 {0} {0} 0\n", speed) +
         kFooter;
}

std::string pairs(int hosts, const std::function<double(int, int)>& speed, int first = 0) {
  std::string text;
  for (int a = 0; a < hosts; ++a) {
    for (int b = a + 1; b < hosts; ++b) text += run({first + a, first + b}, speed(a, b));
  }
  return text;
}

double even(int a, int b) { return 40 + (a + b) % 3 * 0.5; }

NcclTestRun first_run(std::string text) {
  const size_t size = text.size();
  text.append(JobFile::kPadding, '\0');
  return read_nccl_tests({"", std::string_view(text).substr(0, size)}).value().at(0);
}

JobFinding examine(const std::string& log, const std::string& name = "other",
                   const std::string& other = "") {
  const auto examiner = make_nccl_tests_examiner();
  EXPECT_STREQ(testing::offer(*examiner, "log", log).value(), "nccl_tests");
  (void)testing::offer(*examiner, name, other);
  return examiner->conclude().at(0);
}

std::string blamed(const JobFinding& finding) {
  std::string hosts;
  for (const Culprit& it : finding.culprits) hosts += it.host;
  EXPECT_THAT(testing::culprit_ranks(finding), IsEmpty());
  return hosts;
}

TEST(NcclTests, ReadsEachLayoutByItsHeader) {
  const std::string old = "time algbw busbw error time algbw busbw error\n";
  const std::string block = "cputime algbw busbw #wrong i_min i_max i_p99 i_cv% ";
  for (const std::string& table :
       {"# size count type " + old + "64 16 float 1.7e+07 1 2 1e-06 5 3 4 1e-06\n",
        "# size count type redop " + old +
            "0 0 float 5 0 0 N/A 5 0 0 N/A\n64 2 float 5 1 2 N/A 5 3 4 N/A\r\n",
        "[1,0]<stdout>:# size count type root " + old +
            "[1,0]<stdout>:64 16 int8 0 5 1 2 0e+00 5 3 4 0e+00\n",
        "0: " + kColumns + "0: h:1:1 [0] NCCL INFO 1 2 x\n0: 64 16 half sum -1 5 1 2 0 5 3 4 N/A\n",
        fmt::format("# size count type redop root {0}{0}timestamp\n", block) +
            "64 16 float sum -1 5 1 2 0 9 9 9 9 5 3 4 0 9 9 9 9 2026-06-01 10:00:00\n"}) {
    const NcclTestRun it = first_run(table + kFooter);
    ASSERT_EQ(it.rows.size(), 1) << table;
    EXPECT_EQ(it.rows[0].bytes, 64);
    EXPECT_EQ(it.rows[0].bus_gb_per_s, 3);
    EXPECT_FALSE(it.wrong_values) << table;
  }
}

TEST(NcclTests, ReadsJsonAndIsNotHealthyBesideOneThatIsCut) {
  const std::string json = R"({"version":1,"args":["/x/alltoall_perf"],"env":["KEY=secret"],
    "nccl_version":22807,"config":{"devices":[{"hostname":"b"},{"hostname":"a"}]},
    "results":[{"size":64,"count":16,"type":"float","root":"    -1",
      "out_of_place":{"bus_bw":"nan","nwrong":null},"in_place":{"bus_bw":3,"nwrong":2.0}}])";
  const NcclTestRun it = first_run(json + R"(,"out_of_bounds":{"count":0}})");
  EXPECT_EQ(it.test, "alltoall_perf");
  EXPECT_THAT(it.hosts, ElementsAre("a", "b"));
  EXPECT_EQ(it.rows.at(0).bus_gb_per_s, 3);
  EXPECT_TRUE(it.wrong_values);
  EXPECT_EQ(it.end, NcclTestRun::End::kFinished);
  EXPECT_EQ(first_run(json + "}").end, NcclTestRun::End::kStopped);
  EXPECT_EQ(examine(pairs(4, even), "cut.json", json).verdict, Verdict::kInconclusive);
}

TEST(NcclTests, OneRunCanFailButCannotBeHealthy) {
  const std::string head = run({0, 1}, 0);
  EXPECT_EQ(examine(run({0, 1}, 40)).verdict, Verdict::kInconclusive);
  EXPECT_EQ(examine(head + "64 16 flo").verdict, Verdict::kInconclusive);
  for (const std::string& log :
       {head, fmt::format("{}64 16 float sum -1 5 1 2 3 5 3 4 0\n{}", head, kFooter),
        head + "# Out of bounds values : 2 FAILED\n", head + "n1: Test NCCL failure a.cu:1 'x'",
        head + kFooter + "# Avg bus bandwidth : 1 FAILED\n"}) {
    EXPECT_EQ(examine(log).verdict, Verdict::kFailed) << log;
    EXPECT_EQ(blamed(examine(log)), "");
  }
}

TEST(NcclTests, ComparesOnlyLikeWithLike) {
  const std::string unlike = run({0, 1}, 4, "alltoall_perf") + run({0, 1, 2}, 4) + run({0}, 400);
  EXPECT_EQ(examine(pairs(5, even) + unlike, "notes", "a busbw of 3\n").verdict, Verdict::kHealthy);
  EXPECT_EQ(examine(pairs(5, even) + run({8, 9}, 4, "x")).verdict, Verdict::kInconclusive);
  // Two of three pairs are slow, so slow is usual.
  EXPECT_EQ(examine(pairs(3, [](int a, int) { return a == 0 ? 10 : 40; })).verdict,
            Verdict::kInconclusive);
}

TEST(NcclTests, ASlowRowIsAHostAndASlowCellIsAPath) {
  for (const int hosts : {4, 9}) {
    const JobFinding row =
        examine(pairs(hosts, [](int a, int b) { return a == 2 || b == 2 ? 20 : 40; }));
    EXPECT_EQ(row.verdict, Verdict::kSlowNetwork);
    EXPECT_EQ(blamed(row), "n2");
    EXPECT_EQ(row.slowdown, 2.0);
    const std::string log = pairs(hosts, [](int a, int b) { return a + b == 1 ? 20 : 40; });
    const JobFinding cell = examine(log + run({0, 1}, 20) + run({0, 1}, 20));
    EXPECT_EQ(cell.verdict, Verdict::kSlowNetwork);
    EXPECT_EQ(blamed(cell), "");
  }
  const JobFinding alone = examine(run({0}, 400) + run({1}, 200) + run({2}, 400));
  EXPECT_EQ(alone.verdict, Verdict::kStraggler);
  EXPECT_EQ(blamed(alone), "n1");
}

TEST(NcclTests, WeighsFailuresByHowOftenAHostTookPart) {
  EXPECT_EQ(blamed(examine(pairs(6, [](int a, int) { return a < 2 ? 0 : 40; }))), "n0n1");
  EXPECT_EQ(blamed(examine(pairs(6, [](int, int) { return 0; }))), "");
  std::string star;  // n0 is in every failure only because it is in every run
  for (int host = 1; host < 12; ++host) star += run({0, host}, host < 4 ? 0 : 40);
  EXPECT_EQ(blamed(examine(star)), "");
  const JobFinding noisy = examine(pairs(
      12, [](int a, int b) { return (a == 0 && b < 11) || (b == a + 1 && a % 2 == 1) ? 0 : 40; }));
  EXPECT_EQ(blamed(noisy), "n0");
  EXPECT_THAT(noisy.summary, HasSubstr("10 of those 15"));
}

TEST(NcclTests, TakesHostsFromAFileNameOnlyAsALastResort) {
  const std::string log = run({0, 1}, 40) + run({1, 2}, 40) + run({1, 10}, 0);
  const JobFinding died = examine(log, "d/n2_n10.log", "# nThread 1 nGpus 1 minBytes 8\n");
  EXPECT_EQ(blamed(died), "n10");
  EXPECT_THAT(died.coverage, HasSubstr("file's name"));
  EXPECT_EQ(blamed(examine(log, "d/n2_n10.log", run({0, 2}, 0))), "");
}

TEST(NcclTests, AQuotedHeadingIsNoRun) {
  for (const std::string& notes :
       {kColumns, kColumns + kColumns, std::string("# nThread is 1\n")}) {
    EXPECT_EQ(testing::offer(*make_nccl_tests_examiner(), "notes", notes).value(), nullptr);
    EXPECT_EQ(examine(fmt::format("{0}{1}{0}", notes, pairs(4, even))).verdict, Verdict::kHealthy);
  }
}

TEST(NcclTests, JudgesEachClusterByItself) {
  const std::string fast = pairs(
      8, [](int, int) { return 400; }, 10);
  EXPECT_EQ(examine(fast + pairs(4, even)).verdict, Verdict::kHealthy);
  EXPECT_EQ(blamed(examine(fast + pairs(4, [](int a, int) { return a == 0 ? 20 : 40; }))), "n0");
  // Three failures in a cluster where half of the runs fail are no sign, however good another is.
  EXPECT_EQ(blamed(examine(fast + pairs(5, [](int a, int b) { return b - a < 3 ? 0 : 40; }))), "");
}

TEST(NcclTests, ComparesHostsThatAreTooFewToStandAlone) {
  std::string round;
  std::string star;
  for (int a = 0; a < 12; a += 2) {
    round += run({a, a + 1}, a == 2 ? 20 : 40);
    star += run({20, 21 + a}, 20);
  }
  const JobFinding it = examine(round + round + round);
  EXPECT_THAT(it.summary, HasSubstr("3 ran slowly"));
  EXPECT_THAT(it.evidence.back(), HasSubstr("on n2 and n3"));
  EXPECT_EQ(blamed(examine(pairs(6, even) + star)), "n20");
}

}  // namespace
}  // namespace fabricscope::jobs::nccl_tests_test
