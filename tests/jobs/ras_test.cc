#include "tests/jobs/examining.h"

namespace fabricscope::jobs {
namespace {

using ::testing::HasSubstr;

// The processes of a communicator, in its order, and the AllReduce count of each. -1 is a process
// that does not answer, written without a comma as NCCL 2.28 writes it.
using RasCounts = std::vector<std::pair<int, int>>;

std::string ras_json(int second, const std::vector<RasCounts>& communicators, int first_hash = 1) {
  std::string list;
  for (const RasCounts& counts : communicators) {
    std::array<std::string, 2> ranks;
    int rank = 0;
    for (const auto& [process, count] : counts) {
      std::string& to = ranks[count < 0 ? 1 : 0];
      to += fmt::format(R"({}{{"rank":{},"host":"10.0.0.{}","pid":7,"nvml_dev":0)",
                        to.empty() ? "" : ",", rank++, process);
      to += count < 0 ? "\r\n \"status\":{\"unresponsive\":true}}"
                      : fmt::format(R"(,"collective_counts":{{"AllReduce":{}}}}})", count);
    }
    list += fmt::format(
        R"({}{{"hash":"0x{}","secondary_hash":"0x1:0x2","size":{},"ranks":[{}],"missing_ranks":[{}]}})",
        list.empty() ? "" : ",", first_hash++, rank, ranks[0], ranks[1]);
  }
  return fmt::format(
      "OK\n{{\"nccl_version\":\"2.28.9\",\"timestamp\":\"2026-01-01 00:00:{:02}\","
      "\"communicators\":[{}]}}\n",
      second, list);
}

std::string ras_text(const std::string& errors, const std::string& warnings) {
  return "Job summary\r\n===========\n\n  Nodes  Processes         GPUs  Processes     GPUs\n"
         "(total)   per node  per process    (total)  (total)\n      4  8  1  32  32\n\n"
         "Communicators... (0.00s)\n=============\n\n    #  in group  per comm\n"
         "    0    1    4    8    32    32   RUNNING  OK\n\nErrors\n======\n\n" +
         errors + "\nWarnings\n========\n\n" + warnings;
}

std::string ras_mismatch(int most, int few) {
  return ras_text(
      "",
      fmt::format(
          "#0-0 (0a1) MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
          "  30 ranks have launched up to operation {}\n  2 ranks have launched up to operation "
          "{}\n"
          "  Rank 3 -- GPU 3 managed by process 13 on node 10.0.0.1\n"
          "  Rank 9 -- GPU 1 managed by process 11 on node 10.0.0.2\n",
          most, few));
}

std::vector<JobFinding> ras_findings(const std::vector<std::string>& files) {
  const auto examiner = make_ras_examiner();
  for (const std::string& it : files) {
    EXPECT_STREQ(testing::offer(*examiner, "ras", it).value(), "nccl_ras");
  }
  return examiner->conclude();
}

JobFinding expect_ras(const std::vector<std::string>& files, Verdict verdict,
                      const std::vector<uint32_t>& culprits = {}) {
  const std::vector<JobFinding> findings = ras_findings(files);
  EXPECT_EQ(findings.size(), 1);
  EXPECT_EQ(findings.at(0).verdict, verdict) << findings[0].summary;
  EXPECT_EQ(testing::culprit_ranks(findings[0]), culprits) << findings[0].summary;
  return findings[0];
}

TEST(NcclRas, JudgesFromChange) {
  const RasCounts uneven = {{0, 6}, {1, 5}, {2, 6}};
  const RasCounts later = {{0, 9}, {1, 8}, {2, 9}};
  expect_ras({ras_json(0, {uneven})}, Verdict::kInconclusive);
  expect_ras({ras_json(0, {uneven}), ras_json(1, {uneven})}, Verdict::kInconclusive);
  expect_ras({ras_json(0, {uneven}) + ras_json(30, {uneven})}, Verdict::kHang, {1});
  expect_ras({ras_json(0, {uneven}), ras_json(30, {later})}, Verdict::kHealthy);
  expect_ras({ras_json(50, {later}), ras_json(0, {uneven}), ras_json(30, {later})}, Verdict::kHang,
             {1});
  EXPECT_EQ(ras_findings({ras_json(0, {uneven}), ras_json(30, {uneven}, 5)}).size(), 2);
}

TEST(NcclRas, EqualAndFrozenIsAPossibleHang) {
  const RasCounts even = {{0, 6}, {1, 6}};
  EXPECT_THAT(
      expect_ras({ras_json(0, {even}), ras_json(30, {even})}, Verdict::kInconclusive).summary,
      HasSubstr("A hang is possible"));
  expect_ras({ras_text("", ""), ras_text("", "")}, Verdict::kInconclusive);
}

TEST(NcclRas, FollowsWaitsAndGivesAJobRankOnlyFromTheWorld) {
  std::vector<RasCounts> all = {{{0, 6}, {1, 5}}, {{1, 4}, {2, 3}}};
  const JobFinding finding = expect_ras({ras_json(0, all), ras_json(30, all)}, Verdict::kHang);
  ASSERT_EQ(finding.culprits.size(), 1);
  EXPECT_EQ(finding.culprits[0].host, "10.0.0.2");
  all.push_back({{0, 1}, {1, 1}, {2, 1}});
  expect_ras({ras_json(0, all), ras_json(30, all)}, Verdict::kHang, {2});
}

TEST(NcclRas, TextNamesTheMinorityWhetherAheadOrBehind) {
  expect_ras({ras_mismatch(7, 6) + ras_mismatch(7, 6)}, Verdict::kHang, {3, 9});
  expect_ras({ras_mismatch(6, 7), ras_mismatch(6, 7)}, Verdict::kHang);
  expect_ras({ras_mismatch(7, 6), ras_mismatch(70, 69)}, Verdict::kHealthy);
}

TEST(NcclRas, NamesLostProcesses) {
  expect_ras({ras_json(0, {{{0, 6}, {1, -1}}})}, Verdict::kHang, {1});
  expect_ras({ras_json(0, {{{0, 6}, {1, -1}, {2, -1}}})}, Verdict::kHang);
  for (const std::string rank :
       {"The missing rank: 21", "Rank 21 -- GPU 5 managed by process 4 on node h"}) {
    expect_ras(
        {ras_text("DEAD\n  1 job process is considered dead (unreachable via the RAS network)\n"
                  "  Process 4 on node h managing GPU 5\n\n#0-0 (a1) INCOMPLETE\n"
                  "  Missing communicator data from 1 rank\n  " +
                      rank,
                  "")},
        Verdict::kFailed, {21});
  }
  for (const char* event :
       {"[2026-01-01 00:01:00] PEER_DEAD: Process 7 on node 10.0.0.1 managing GPU 0",
        R"({"event":"PEER_DEAD","peer":{"host":"10.0.0.1","pid":7}})"}) {
    expect_ras({event, ras_json(0, {{{0, 6}, {1, 6}}})}, Verdict::kFailed, {1});
  }
  expect_ras({ras_text("#0-0 (a1) ERROR\n  Asynchronous errors on 2 ranks\n", "")},
             Verdict::kFailed);
}

TEST(NcclRas, DamageIsNeverHealthy) {
  const std::string first = ras_json(0, {{{0, 6}, {1, 6}}});
  const std::string cut = first.substr(0, 120);
  EXPECT_THAT(expect_ras({first + cut + "\n" + ras_json(30, {{{0, 9}, {1, 9}}}).substr(3)},
                         Verdict::kInconclusive)
                  .coverage,
              HasSubstr("2 snapshots and 0 monitor events. 1 more could not be read"));
  EXPECT_FALSE(testing::offer(*make_ras_examiner(), "ras", cut));
  EXPECT_EQ(testing::offer(*make_ras_examiner(), "log", "Job summary\n").value(), nullptr);
}

}  // namespace
}  // namespace fabricscope::jobs
