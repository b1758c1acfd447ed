#include "common/jobs/pickle.h"
#include "tests/jobs/examining.h"

namespace fabricscope::jobs {
namespace {

using namespace std::string_literals;
using ::testing::Contains;
using ::testing::HasSubstr;
using RecorderRanks = std::vector<uint32_t>;

struct Recorded {
  std::string group, name;
  int seq = 0;
  std::string state = "scheduled";  // or "started", "completed", "retired"
  int elements = 8;
  std::string dtype = "Float";
};

// Four ranks: group 0 is all of them, group 1 is [0, 1], group 2 is [2, 3] and group 3 is [1, 2].
class FlightRecorder : public ::testing::Test {
 protected:
  void dump(int rank, const std::vector<Recorded>& entries, const std::string& status = "") {
    std::string list;
    int64_t id = first_record_;
    for (const Recorded& it : entries) {
      const bool p2p = it.name.find(' ') != std::string::npos || it.name == "coalesced";
      list += fmt::format(
          R"({}{{"record_id":{},"pg_id":{},"process_group":["{}","x"],"collective_seq_id":{},)"
          R"("p2p_seq_id":{},"is_p2p":{},"profiling_name":"nccl:{}","state":"{}","retired":{},)"
          R"("time_created_ns":{},"timeout_ms":600000,"input_sizes":[[{}]],"input_dtypes":["{}"]}})",
          list.empty() ? "" : ",", id++, it.group, it.group, p2p ? 0 : it.seq, p2p ? it.seq : 0,
          p2p, it.name, it.state == "retired" ? "scheduled" : it.state,
          it.state == "completed" || it.state == "retired", now_s_ * 1'000'000'000, it.elements,
          it.dtype);
    }
    const std::string json = fmt::format(
        R"({{"entries":[{}],"pg_status":{{{}}},"pg_config":{{"0":{{"ranks":"[0, 1, 2, 3]"}},)"
        R"("1":{{"ranks":"[0, 1]"}},"2":{{"ranks":"[2, 3]"}},"3":{{"ranks":[1, 2]}}}}}})",
        list, status);
    EXPECT_STREQ(add(fmt::format("{}{}.json", prefix_, rank), json).value(), "flight_recorder");
  }
  static std::string counters(int pg_id, int enqueued, int completed) {
    return fmt::format(
        R"("{}":{{"last_enqueued_collective":"{}","last_completed_collective":"{}"}})", pg_id,
        enqueued, completed);
  }
  Result<const char*> add(const std::string& path, const std::string& content) {
    return testing::offer(*examiner_, path, content);
  }
  std::string refusal(const std::string& content, const std::string& path = "trace_0") {
    const auto result = add(path, content);
    return result ? "" : result.error().message;
  }
  JobFinding expect(Verdict verdict, const RecorderRanks& culprits) {
    const std::vector<JobFinding> findings = examiner_->conclude();
    EXPECT_EQ(findings.size(), 1);
    EXPECT_EQ(findings.at(0).verdict, verdict) << findings[0].summary;
    EXPECT_EQ(testing::culprit_ranks(findings[0]), culprits) << findings[0].summary;
    return findings[0];
  }

  const Recorded done_{"0", "all_reduce", 9, "completed"};
  const Recorded open_{"0", "all_reduce", 10};
  std::string prefix_ = "run/trace_";
  int64_t now_s_ = 1'000'000;
  int64_t first_record_ = 0;
  std::unique_ptr<Examiner> examiner_ = make_flight_recorder_examiner();
};

TEST_F(FlightRecorder, FollowsWaitsAcrossGroupsAndTransfers) {
  dump(0, {{"1", "all_reduce", 5}});
  dump(1, {{"3", "recv 0<-1", 7}, {"1", "all_reduce", 5}});
  dump(2, {{"2", "all_gather", 3}});
  dump(3, {});
  EXPECT_THAT(expect(Verdict::kHang, {3}).evidence,
              ::testing::ElementsAre("In all_gather 3 of group 2, rank 2 waits for rank 3.",
                                     "In a recv of group 3, rank 1 waits for rank 2.",
                                     "In all_reduce 5 of group 1, rank 0 waits for rank 1."));
}

TEST_F(FlightRecorder, NamesBothARankThatStayedOutAndOneWhoseGpuStopped) {
  for (const int rank : {0, 1}) dump(rank, {open_}, counters(0, 10, 9));
  dump(2, {{"0", "all_reduce", 8}, {"0", "all_reduce", 9}, open_}, counters(0, 10, 7));
  dump(3, {}, counters(0, 9, 9));
  EXPECT_THAT(expect(Verdict::kHang, {2, 3}).advice, HasSubstr("Xid"));
}

TEST_F(FlightRecorder, ARankWithNoEntriesMayHaveFinished) {
  for (const int rank : {0, 1, 2}) dump(rank, {}, counters(0, 10, 10));
  dump(3, {open_}, counters(0, 10, 9));
  EXPECT_THAT(expect(Verdict::kHang, {3}).culprits.at(0).reason, HasSubstr("others finished"));
}

TEST_F(FlightRecorder, NamesAGpuThatNeverBegan) {
  for (const int rank : {0, 1, 3}) dump(rank, {{"0", "all_reduce", 10, "started"}});
  dump(2, {open_});
  expect(Verdict::kHang, {2});
}

TEST_F(FlightRecorder, ARankWithNoDumpIsASuspectUnlessMostHaveNoneOrItIsNotNeeded) {
  for (const int rank : {0, 1, 3}) dump(rank, {open_});
  const JobFinding finding = expect(Verdict::kHang, {2});
  EXPECT_THAT(finding.culprits.at(0).reason, HasSubstr("cause unknown"));
  EXPECT_THAT(finding.coverage, HasSubstr("3 of 4 ranks; none of rank 2"));

  for (const int rank : {0, 1}) dump(rank, {open_});
  EXPECT_TRUE(expect(Verdict::kInconclusive, {}).troubling);

  dump(1, {{"3", "recv 0<-1", 7}, {"1", "all_reduce", 5}});
  dump(2, {{"2", "all_gather", 3}});
  dump(3, {});
  expect(Verdict::kHang, {3});
}

TEST_F(FlightRecorder, NamesTheMinorityOfAMismatch) {
  for (const Recorded& odd : {Recorded{"0", "broadcast", 10},
                              {"0", "all_reduce", 10, "completed", 4},
                              {"0", "all_reduce", 10, "scheduled", 8, "Half"}}) {
    for (const int rank : {0, 2, 3}) dump(rank, {open_});
    dump(1, {odd});
    EXPECT_THAT(expect(Verdict::kHang, {1}).advice, HasSubstr("Do not drain"));
  }
  for (const int rank : {0, 2, 3}) dump(rank, {done_});
  dump(1, {done_, open_});
  EXPECT_THAT(expect(Verdict::kHang, {1}).summary, HasSubstr("only rank 1 entered"));
}

TEST_F(FlightRecorder, BlamesNobodyWhenAllEnteredEvenWithUnevenAllToAll) {
  for (const int rank : {0, 1, 2, 3}) dump(rank, {{"0", "all_to_all", 10, "scheduled", rank}});
  EXPECT_THAT(expect(Verdict::kHang, {}).advice, HasSubstr("network or to a GPU"));
}

TEST_F(FlightRecorder, ACycleIsADeadlock) {
  dump(0, {open_, {"1", "all_reduce", 5}});
  dump(1, {{"1", "all_reduce", 5}, open_});
  for (const int rank : {2, 3}) dump(rank, {open_});
  EXPECT_THAT(expect(Verdict::kHang, {}).summary, HasSubstr("deadlocked: ranks 0 and 1"));
}

TEST_F(FlightRecorder, AFinishedOrRunningJobIsNoHang) {
  for (const int rank : {0, 1, 2, 3}) dump(rank, {done_});
  expect(Verdict::kHealthy, {});
  for (const int rank : {0, 1, 2}) dump(rank, {done_});
  expect(Verdict::kInconclusive, {});
  for (const int rank : {0, 1, 2, 3}) dump(rank, {});
  expect(Verdict::kInconclusive, {});
  for (const int rank : {0, 1, 2, 3}) {
    dump(rank, {{"0", "all_reduce", 2 * rank + 1, "completed"}, {"0", "all_reduce", 2 * rank + 2}});
  }
  EXPECT_THAT(expect(Verdict::kInconclusive, {}).summary, HasSubstr("still running"));
}

TEST_F(FlightRecorder, BatchedTransfersTakeTheStateOfTheirBatch) {
  for (const std::string state : {"completed", "scheduled"}) {
    for (const int rank : {0, 2, 3}) dump(rank, {done_});
    dump(1, {done_, {"3", "send 0->1", 4}, {"3", "recv 0<-1", 4}, {"3", "coalesced", 4, state}});
    state == "completed" ? expect(Verdict::kHealthy, {}) : expect(Verdict::kHang, {2});
  }
  for (const int rank : {0, 2, 3}) dump(rank, {});
  dump(1, {{"3", "send 0->1", 4}}, counters(3, 4, 4));
  expect(Verdict::kHealthy, {});
}

TEST_F(FlightRecorder, WhatTheRingOverwroteIsUnknown) {
  dump(0, {{"1", "broadcast", 5}});
  now_s_ += 10;
  first_record_ = 2000;
  for (const int rank : {1, 2, 3}) dump(rank, {done_});
  expect(Verdict::kInconclusive, {});
}

TEST_F(FlightRecorder, RetiredIsNotCompleted) {
  for (const int rank : {0, 1, 2}) dump(rank, {done_, {"0", "all_reduce", 10, "retired"}});
  dump(3, {done_});
  EXPECT_THAT(expect(Verdict::kHang, {3}).evidence, Contains(HasSubstr("given up")));
}

TEST_F(FlightRecorder, JoinsTheFoldersOfHostsAndKeepsAttemptsApart) {
  for (const int rank : {0, 1, 2, 3}) {
    prefix_ = fmt::format("host{}/trace_", rank / 2);
    dump(rank, rank == 3 ? std::vector{done_} : std::vector{done_, open_});
  }
  expect(Verdict::kHang, {3});

  for (const char* prefix : {"a/trace_", "a/again_"}) {
    prefix_ = prefix;
    for (const int rank : {0, 1, 2, 3}) dump(rank, {done_});
  }
  EXPECT_EQ(examiner_->conclude().size(), 2);

  dump(1, {{"0", "all_reduce", 900, "completed"}});
  now_s_ += 7200;
  for (const int rank : {0, 2, 3}) dump(rank, {done_, open_});
  EXPECT_THAT(expect(Verdict::kHang, {1}).coverage, HasSubstr("earlier attempt: rank 1"));
}

TEST_F(FlightRecorder, ReadsPicklesAsPlainData) {
  // Protocol 4, with a frame, a memo, and a list that holds itself.
  const std::string pickle =
      "\x80\x04\x95\0\0\0\0\0\0\0\0}(\x8c\x09pg_config}\x8c\x01"
      "0\x94}\x8c\x05ranks]K\0ass"
      "\x8c\x01x]\x94h\x01"
      "a\x8c\x07"
      "entries]}(\x8c\x0dprocess_grouph\0N\x86\x8c\x05state"
      "\x8c\x09"
      "completed\x8c\x0eprofiling_name\x8c\x06nccl:xuau."s;
  EXPECT_STREQ(add("a.b/trace.0.pkl.gz", pickle).value(), "flight_recorder");
  expect(Verdict::kHealthy, {});
  for (size_t size = 30; size < pickle.size(); ++size) {
    EXPECT_EQ(refusal(pickle.substr(0, size)), "the pickle is cut short");
  }
  Pickle read;
  ASSERT_TRUE(read_pickle("\x80\x02\x8a\x02\x00\x80."s, read));
  EXPECT_EQ(read.values[read.root].integer, -32768);
}

TEST_F(FlightRecorder, RefusesWhatIsHostileOrDamaged) {
  const std::string start = "\x80\x02}U\x09pg_config}s";
  EXPECT_THAT(refusal(start + "cmath\nsqrt\n."), HasSubstr("GLOBAL is refused"));
  EXPECT_THAT(refusal(start + ")R."), HasSubstr("REDUCE is refused"));
  for (const char* bad : {"h\x07.", "r\xff\xff\xff\x7f.", "u.", "00.", "Na.", "\x87."}) {
    EXPECT_THAT(refusal(start + bad), HasSubstr("damaged"));
  }
  // A thousand entries of a thousand shapes of a thousand dimensions, in 3 kB.
  const std::string copies = std::string(1000, '2') + "e";
  EXPECT_THAT(refusal(start +
                      "U\x07"
                      "entries](}U\x0binput_sizes](](K\x01" +
                      copies + copies + "s" + copies + "s."),
              HasSubstr("too many times"));
  EXPECT_THAT(refusal(R"({"pg_config":{"0":{"ranks":"[4000000000]"}}})"), HasSubstr("not a list"));
  EXPECT_THAT(refusal(R"({"pg_config":{"0":)"), HasSubstr("cut short"));
  EXPECT_THAT(refusal(R"({"pg_config":{}})", "run1/trace.json"), HasSubstr("end in its rank"));
  EXPECT_EQ(add("rank0.json", R"({"distributedInfo":{"pg_config":[]}})").value(), nullptr);
  EXPECT_TRUE(examiner_->conclude().empty());
}

}  // namespace
}  // namespace fabricscope::jobs
