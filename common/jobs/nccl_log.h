#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <variant>
#include <vector>

namespace fabricscope::jobs {

// "Bootstrap : Using": the TCP addresses by which other processes' errors will name this one.
struct NcclBootstrap {
  std::vector<std::string> addresses;
};

// "NET/IB : Using". Connections index this list, whose order is the process's own.
struct NcclDevices {
  std::vector<std::string> ports;  // "mlx5_0:1", or "mlx5_0:1+mlx5_1:1" where two act as one
  std::string address;             // for TCP
};

// "Using network"
struct NcclNetwork {
  std::string name;
};

// A process's place in one communicator.
struct NcclIdentity {
  uint32_t rank = 0;
  uint32_t ranks = 0;
  uint32_t nodes = 0;     // 0 where the line does not say
  std::string id;         // the same on every member; empty in old versions
  bool complete = false;  // "Init COMPLETE"
};

// A channel that goes over the network.
struct NcclConnection {
  std::string network;  // "IB", "Socket", "AWS Libfabric"
  uint32_t device = 0;
  bool sends = false;
  bool gpu_direct = false;
};

// A call of a collective. The count stays 0 in some versions, so only a high one means anything.
struct NcclCall {
  uint64_t count = 0;
};

// A work request that failed. Texts are empty where the version does not print them. The opcode and
// length are left out, as verbs does not define them for a failure.
struct CompletionError {
  static constexpr uint32_t kLocalProtection = 4;
  static constexpr uint32_t kFlushed = 5;
  static constexpr uint32_t kRetriesExceeded = 12;

  std::string host;
  std::string hca;
  std::string local_gid;  // the GIDs are the RDMA ports, and are printed on RoCE only
  std::string remote_gid;
  std::string peer;  // the address of its TCP socket, without a zone
  uint16_t peer_port = 0;
  uint32_t status = 0;  // an ibv_wc_status
  std::optional<uint32_t> vendor_error;
};

struct NcclAsyncEvent {
  std::string port;  // "mlx5_0:1"; empty before 2.20.3
  std::string text;  // "port error"
  bool fatal = false;
};

// Any other warning.
struct NcclWarning {
  std::string text;
};

// PyTorch gave up waiting for a collective.
struct WatchdogTimeout {
  std::optional<uint32_t> rank;  // in the job, from "[rank3]:"; "[Rank 3]" is within a group
  std::string operation;
  uint64_t sequence = 0;
};

struct NcclMessage {
  // The first alternative is a message that says nothing of use.
  using Event = std::variant<std::monostate, NcclBootstrap, NcclDevices, NcclNetwork, NcclIdentity,
                             NcclConnection, NcclCall, CompletionError, NcclAsyncEvent, NcclWarning,
                             WatchdogTimeout>;

  std::string host;  // empty where PyTorch quotes NCCL, or speaks for itself
  uint32_t pid = 0;
  // By the writer's clock and in its zone, so good only for differences within a process.
  std::optional<std::chrono::seconds> time;
  Event event;
};

// Reads the output of a job that ran with NCCL_DEBUG, line by line. Use one for each file: it
// remembers the processes, to tell where a host's name starts when lines have run together.
class NcclLogParser {
 public:
  // False if no line of `text` can hold a message. Much faster than parsing it.
  static bool worth_parsing(std::string_view text);

  // The messages in a line: none if it is not NCCL's, several if lines ran together. `whole` is
  // false if its end may be missing; a field that may have been cut is then left out.
  std::vector<NcclMessage> parse(std::string_view line, bool whole = true);

 private:
  size_t read_origin(std::string_view before, bool follows_message, NcclMessage& message);

  std::unordered_set<std::string> processes_;  // "host:pid"
};

}  // namespace fabricscope::jobs
