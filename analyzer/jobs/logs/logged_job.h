#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "common/jobs/nccl_log.h"

namespace fabricscope::jobs {

struct LoggedProcess {
  // Bits of `directions` and `gpu_direct`.
  static constexpr unsigned kSend = 1;
  static constexpr unsigned kReceive = 2;

  std::string network;
  std::vector<std::string> ports;  // by device number
  std::set<uint32_t> devices_used;
  size_t connections = 0;
  unsigned directions = 0;
  unsigned gpu_direct = 0;
  // Of its largest communicator. A process that drives several GPUs has several ranks.
  uint32_t size = 0;
  std::set<uint32_t> ranks;
  std::set<size_t> communicators;  // hashes of their ids
  // "Using network" is no sign of a start: it is repeated for each communicator.
  bool started = false;  // its "Bootstrap" or "NET/IB : Using" line was seen
  bool initialized = false;
  uint32_t nodes = 0;  // 0 if not logged
  std::optional<std::chrono::seconds> set_up_at;
};

struct LoggedHost {
  std::map<uint32_t, LoggedProcess> processes;  // by pid
  std::set<std::string> addresses;
  // The first of each kind, or empty.
  std::string port_fault;  // a port or an adapter went down
  std::string fatal;       // something else that ends a process
  std::string warning;
};

struct LoggedError {
  CompletionError error;
  // Since its process last set up a connection, where both lines have times.
  std::optional<std::chrono::seconds> after_set_up;
  bool follows_set_up = false;  // the job printed nothing of its own in between
};

// What is kept of the NCCL_DEBUG output of a job. Its size is bounded, whatever it is given.
class LoggedJob {
 public:
  void add(const NcclMessage& message);
  // A line that is not NCCL's.
  void add_other_line() { just_set_up_ = false; }
  // For a job that has outlived them.
  void forget_failures();
  // Takes in another file of the same job.
  void merge(LoggedJob&& other);

  // The size of the largest communicator, and how many of its ranks have been heard from.
  struct Ranks {
    uint32_t size = 0;
    size_t seen = 0;
  };
  Ranks ranks() const;
  static Ranks ranks_of(const std::vector<const LoggedHost*>& hosts);
  // Its processes differ on the job's size or on a rank's host, and no communicators link them all.
  bool may_be_several_jobs() const;

  std::map<std::string, LoggedHost> hosts;
  std::set<std::string> communicators;
  // The first of each connection, in the order read. What follows it are flushes.
  std::vector<LoggedError> errors;
  std::optional<WatchdogTimeout> first_timeout;
  std::set<uint32_t> timed_out_ranks;
  uint64_t operations = 0;  // the highest count of them that a line gives
  size_t cut_files = 0;
  bool overflowed = false;

 private:
  void add_set_up(const NcclMessage& message, LoggedHost& host, LoggedProcess& process);
  void add_error(LoggedError error);

  using ConnectionKey = std::tuple<std::string, uint16_t, std::string>;  // peer, port, host
  std::set<ConnectionKey> failed_connections_;
  size_t processes_ = 0;
  bool just_set_up_ = false;
};

}  // namespace fabricscope::jobs
