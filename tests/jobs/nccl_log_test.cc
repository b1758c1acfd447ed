#include "common/jobs/nccl_log.h"

#include "tests/jobs/examining.h"

namespace fabricscope::jobs::nccl_log_test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const std::string kWarn = "h1:7:9 [0] transport/net_ib.cc:1696 NCCL WARN ";
const std::string kWatchdog =
    "[rank16]:[E1228 15:44:53.5 ProcessGroupNCCL.cpp:607] [Rank 0] Watchdog caught collective "
    "operation timeout: WorkNCCL(SeqNum=264, OpType=ALLREDUCE, Timeout(ms)=600000) ran for "
    "600018\n";

std::string info(int host, const std::string& text, int pid = 7) {
  return fmt::format("h{}:{}:9 [0] NCCL INFO {}\n", host, pid, text);
}

std::string warn(int host, const std::string& text) {
  return fmt::format("\nh{}:7:9 [0] net_ib.cc:1 NCCL WARN {}\n", host, text);
}

std::string error(int host, int peer, int status = 12, const std::string& rest = "") {
  return warn(host, fmt::format("NET/IB: Got completion from peer 10.0.0.{}<4{}> with status={} "
                                "opcode=32616 len=0 vendor err 129 (Recv){} hca mlx5_1",
                                peer, host, status, rest));
}

struct Host {
  std::string ports = "[0]mlx5_0:1/IB [1]mlx5_1:1/IB";
  std::vector<std::string> routes = {"IB/0/GDRDMA", "IB/1/GDRDMA"};
};

std::string start_up(int host, const Host& it = {}, const std::string& id = "") {
  std::string log = info(host, fmt::format("Bootstrap : Using eth0:10.0.0.{}<0>", host));
  if (!it.ports.empty()) log += info(host, "NET/IB : Using " + it.ports + " ; OOB eth0:<0>");
  for (const std::string& route : it.routes) {
    log += info(host, "Channel 00/0 : 0[0] -> 1[0] [send] via NET/" + route);
  }
  return log +
         info(host, fmt::format("comm 0x1 rank {} nranks 4 cudaDev 0 busId 1000{} - Init COMPLETE",
                                host, id));
}

std::string job(const Host& last = {}, const Host& rest = {}) {
  return start_up(0, rest) + start_up(1, rest) + start_up(2, rest) + start_up(3, last);
}

std::vector<JobFinding> examine_all(const std::vector<std::string>& files) {
  const auto examiner = make_nccl_log_examiner();
  for (const std::string& it : files) EXPECT_TRUE(testing::offer(*examiner, "log", it));
  return examiner->conclude();
}

JobFinding examine(const std::string& log) { return examine_all({log}).at(0); }

std::string blamed(const std::string& log) {
  std::string hosts;
  for (const Culprit& it : examine(log).culprits) hosts += it.host;
  return hosts;
}

std::string error_fields(const std::string& line, bool whole = true) {
  const auto it = std::get<CompletionError>(NcclLogParser().parse(line, whole).at(0).event);
  return fmt::format("{}|{}|{}|{}|{}|{}|{}|{}", it.host, it.hca, it.local_gid, it.remote_gid,
                     it.peer, it.peer_port, it.status, it.vendor_error.value_or(0));
}

TEST(NcclLog, ReadsEveryVersionOfTheCompletionError) {
  const std::string from = "NET/IB : Got completion from peer 10.0.0.2<45> with ";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"NET/IB : Got completion with error 12, opcode 1, len 0, vendor err 129", "h1|||||0|12|129"},
      {"NET/IB : Got completion from peer fe80::2%ib0<45> with error 4, opcode 32601, len 32600, "
       "vendor err 81",
       "h1||||fe80::2|45|4|81"},
      {from + "error 12, opcode 0, len 0, vendor err 129 (Recv) localGid fe80::1 remoteGid fe80::2",
       "h1||fe80::1|fe80::2|10.0.0.2|45|12|129"},
      {from + "status=5 opcode=0 len=0 vendor err 249 (Send) localGid ::1 remoteGids::ffff:1.0.0.2",
       "h1||::1|::ffff:1.0.0.2|10.0.0.2|45|5|249"},
      {from + "status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) reqSize=0 vendor_err=129 "
              "req_type=Recv localGid fd00::1 remoteGidsfd00::2 hca mlx5_10",
       "h1|mlx5_10|fd00::1|fd00::2|10.0.0.2|45|12|129"},
      {from + "status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129  hca mlx5_1",
       "h1|mlx5_1|||10.0.0.2|45|12|129"}};
  for (const auto& [text, fields] : cases) EXPECT_EQ(error_fields(kWarn + text), fields);
  EXPECT_EQ(error_fields(kWarn + cases.back().first, false), "h1||||10.0.0.2|45|12|129");
  EXPECT_EQ(error_fields("[rank3]: " + cases.back().first), "|mlx5_1|||10.0.0.2|45|12|129");
}

TEST(NcclLog, FindsTheHostBehindAnyPrefix) {
  for (const std::string prefix :
       {"", "[1,9]<stdout>:", " 0: ", "[default0]:", "[2025-01-31 12:00:00] "}) {
    const auto messages = NcclLogParser().parse(prefix + "a-1.b:7:9 [3] x.cc:5 (f) NCCL WARN no");
    ASSERT_EQ(messages.size(), 1) << prefix;
    EXPECT_EQ(messages[0].host, "a-1.b");
    EXPECT_EQ(messages[0].pid, 7);
  }
}

TEST(NcclLog, SeparatesLinesThatRanTogetherAndDistrustsTheCutOne) {
  NcclLogParser parser;
  const std::string line = "h1:7:9 [0] NCCL INFO Channel 00 : 0[0] -> 1[0] [send] via NET/IB/1";
  EXPECT_EQ(std::get<NcclConnection>(parser.parse(line).at(0).event).device, 1);
  const auto messages = parser.parse(line + line + "(3)/GDRDMA");
  ASSERT_EQ(messages.size(), 2);
  EXPECT_EQ(messages[0].event.index(), 0);
  EXPECT_EQ(messages[1].host, "h1");
  EXPECT_TRUE(std::get<NcclConnection>(messages[1].event).gpu_direct);
}

TEST(NcclLog, ReadsMergedDevices) {
  const auto messages = NcclLogParser().parse(
      "h:1:1 [0] NCCL INFO NET/IB : Using [0]={[0] a:1/RoCE, [1] b:1/RoCE} [1]c:2/IB [RO]; OOB "
      "ib0:fe80::1%ib0<0>");
  const auto& devices = std::get<NcclDevices>(messages.at(0).event);
  EXPECT_THAT(devices.ports, ElementsAre("a:1+b:1", "c:2"));
  EXPECT_EQ(devices.address, "fe80::1");
}

TEST(NcclLog, OneTimeoutNamesBothEndsAndBlamesNeither) {
  const JobFinding it =
      examine_all({error(0, 1).substr(34), job() + error(0, 1) + error(0, 1, 5)}).at(0);
  EXPECT_EQ(it.verdict, Verdict::kFailed);
  EXPECT_THAT(it.summary, HasSubstr("1 connection, from h0 to h1 with status 12"));
  EXPECT_THAT(it.culprits, IsEmpty());
  EXPECT_THAT(it.evidence, Contains(HasSubstr("h1 logged no timeout itself")));
  EXPECT_THAT(examine(job() + error(0, 1) + error(1, 0)).evidence,
              Contains(HasSubstr("was alive")));
}

TEST(NcclLog, BlamesAHostOnlyWhereTimeoutsConverge) {
  EXPECT_EQ(blamed(job() + error(0, 1) + error(2, 1)), "h1");
  EXPECT_EQ(blamed(job() + error(0, 1) + error(1, 0)), "");
  EXPECT_EQ(blamed(job() + error(0, 1) + error(1, 2) + error(2, 3) + error(3, 0)), "");
  EXPECT_EQ(blamed(start_up(0) + error(0, 1) + error(0, 3)), "");
  for (const int status : {4, 5}) {
    EXPECT_EQ(blamed(job() + error(0, 1, status) + error(2, 1, status)), "");
  }
  EXPECT_EQ(blamed(job() + error(0, 1) + error(2, 1) + error(1, 0, 4)), "");
  const std::string event = "NET/IB : mlx5_1:1 Got non-fatal async event: ";
  EXPECT_EQ(blamed(job() + error(0, 1) + warn(1, event + "port error(10)")), "h1");
  EXPECT_EQ(blamed(job() + error(0, 1) + warn(1, event + "port active(9)")), "");
  // With warnings alone, only the GIDs tell whose an address is.
  const auto roce = [](int a, int b) {
    return error(a, b, 12, fmt::format(" localGid fd::{} remoteGidsfd::{}", a, b));
  };
  EXPECT_EQ(blamed(roce(0, 1) + roce(2, 1) + roce(1, 0) + roce(1, 2)), "h1");
}

TEST(NcclLog, TellsFirstTrafficFromMidRun) {
  const std::string set_up = "2025-01-31T23:59:50Z " + info(0, "Using network IB") + "step 1\n";
  const auto advice = [&](const std::string& time) {
    return examine(set_up + time + error(0, 1).substr(1)).advice;
  };
  EXPECT_THAT(advice("[2025-02-01 00:00:20] "), HasSubstr("configuration first"));
  EXPECT_THAT(advice("[2025-02-01 03:00:00] "), HasSubstr("cable. Check that the peer was alive"));
  EXPECT_THAT(advice(""), HasSubstr("If it failed at first traffic"));
  EXPECT_THAT(examine(job() + error(0, 1)).advice, HasSubstr("configuration first"));
  EXPECT_THAT(examine(job() + info(0, "AllReduce: opCount ff sendbuff") + error(0, 1)).evidence,
              Contains(HasSubstr("well under way")));
}

TEST(NcclLog, AWatchdogTimeoutIsAHangWithNoCulprit) {
  const JobFinding it = examine(job() + kWatchdog);
  EXPECT_EQ(it.verdict, Verdict::kHang);
  EXPECT_THAT(it.culprits, IsEmpty());
  EXPECT_THAT(it.evidence, Contains(HasSubstr("rank 16, first in ALLREDUCE number 264")));
  EXPECT_EQ(examine(kWatchdog + warn(1, "Cuda failure 'out of memory'")).verdict, Verdict::kFailed);
}

TEST(NcclLog, BlamesTheHostThatIsSetUpWorseThanTheRest) {
  const Host sockets{"", {"Socket/0", "Socket/0"}};
  const Host copies{.routes = {"IB/0", "IB/1"}};
  for (const Host& host : {sockets, copies, Host{.routes = {"IB/0/GDRDMA", "IB/0/GDRDMA"}},
                           Host{"[0]mlx5_1:1/IB", {"IB/0/GDRDMA"}}}) {
    EXPECT_EQ(examine(job(host)).verdict, Verdict::kSlowNetwork);
    EXPECT_EQ(blamed(job(host)), "h3");
  }
  for (const Host& all : {sockets, copies}) {
    EXPECT_EQ(blamed(job(all, all)), "");
    EXPECT_THAT(examine(job(all, all)).warnings, ElementsAre(HasSubstr("h0, h1, h2 and h3")));
  }
}

TEST(NcclLog, OrdinaryStartUpsRaiseNothingAndProveNothing) {
  const Host omni_path{"[0]hfi1_2:1/IB [1]hfi1_0:1/IB [2]hfi1_1:1/IB", {"IB/1", "IB/2"}};
  const Host efa{"", {"AWS Libfabric/0/GDRDMA", "AWS Libfabric/1/GDRDMA"}};
  const std::string call = info(0, "AllReduce: opCount 0 sendbuff");
  const std::string cut = "h3:7:9 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/1";
  for (const std::string& log :
       {job(), job(omni_path, omni_path), job(efa, efa), job({.routes = {"IB/0/GDRDMA"}}),
        job({.routes = {}}) + cut, job({"[0]mlx5_1:1/IB [1]mlx5_0:1/IB [2]mlx5_9:1/RoCE"}),
        job({.routes = {"IB/0/GDRDMA", "IB/0/GDRDMA"}}) + info(3, "Using network IB", 8),
        info(0, "Using network Socket").append(call).append(call)}) {
    const JobFinding it = examine(log);
    EXPECT_EQ(it.verdict, Verdict::kInconclusive) << log;
    EXPECT_THAT(it.warnings, IsEmpty()) << log;
  }
}

TEST(NcclLog, KeepsJobsApartAndJoinsTheFilesOfOne) {
  const Host sockets{"", {"Socket/0"}};
  EXPECT_EQ(examine_all({job(), job(sockets, sockets)}).size(), 2);
  EXPECT_EQ(examine_all({start_up(0, {}, " commId 0xa"), start_up(1, {}, " commId 0xb")}).size(),
            2);
  const auto one = examine_all({start_up(0), start_up(1, sockets), "SECRET=1\n"});
  ASSERT_EQ(one.size(), 1);
  EXPECT_EQ(one[0].verdict, Verdict::kSlowNetwork);
  EXPECT_THAT(one[0].coverage, HasSubstr("2 files; 2 of 4 ranks"));
  EXPECT_THAT(examine_all({"grep for NCCL WARN lines\n", ""}), IsEmpty());
}

TEST(NcclLog, ARotatedOrTailedLogAccusesNoSoundHost) {
  const std::string second = "Channel 01/0 : 0[0] -> 1[0] [send] via NET/IB/";
  const Host one_rail{.routes = {"IB/0/GDRDMA", "IB/0/GDRDMA"}};
  const std::string sound = start_up(0, {.routes = {"IB/1/GDRDMA", "IB/0/GDRDMA", "IB/0/GDRDMA"}}) +
                            start_up(1) + start_up(2) + start_up(3);
  const std::string faulty = job(one_rail);
  for (size_t at = 0; (at = sound.find('\n', at) + 1) < sound.size();) {
    for (const JobFinding& it : examine_all({sound.substr(at), sound.substr(0, at)})) {
      EXPECT_THAT(it.warnings, IsEmpty()) << at;
    }
    EXPECT_THAT(examine(sound.substr(at)).warnings, IsEmpty()) << at;
  }
  const size_t at = faulty.rfind("h3:");
  EXPECT_EQ(examine_all({faulty.substr(at), faulty.substr(0, at)}).at(0).culprits.size(), 1);
  // A port's name and its number are not two rails.
  const auto twice = [&](int host) { return info(host, second + "0/GDRDMA", 8); };
  const std::string whole = start_up(3, one_rail) + info(3, "Bootstrap : Using a:b<0>", 8) +
                            info(3, "NET/IB : Using [0]mlx5_0:1/IB ; OOB a:<0>", 8) + twice(3) +
                            info(3, "comm 0x1 rank 2 nranks 4 cudaDev 1 - Init COMPLETE", 8);
  EXPECT_EQ(blamed(start_up(0, one_rail) + twice(0) + whole), "");
}

TEST(NcclLog, DoesNotCompareTheHostsOfJobsInOneFile) {
  const auto other = [](const std::string& place) {
    return info(8, "Channel 00/0 : 0[0] -> 1[0] [send] via NET/Socket/0") +
           info(8, "comm 0x1 rank " + place + " - Init COMPLETE");
  };
  for (const char* place : {"0 nranks 4", "7 nranks 8"}) {
    EXPECT_EQ(blamed(job() + other(place)), "");
    EXPECT_THAT(examine(job() + other(place)).coverage, HasSubstr("several jobs"));
  }
  // A shared communicator shows that they are groups of one job.
  EXPECT_EQ(blamed(start_up(0, {}, " commId 0xa") + other("0 nranks 4 commId 0xb") +
                   other("1 nranks 2 commId 0xa")),
            "h8");
}

}  // namespace
}  // namespace fabricscope::jobs::nccl_log_test
