#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace fabricscope::jobs {

// One operation that a rank enqueued.
struct FlightEntry {
  int64_t record_id = 0;
  int64_t pg_id = -1;      // local to the process
  std::string_view group;  // its name, which all members share
  std::string_view name;   // "nccl:all_reduce", "nccl:send 3->2"
  int64_t collective_seq = 0;
  int64_t p2p_seq = 0;
  int64_t created_ns = 0;    // Unix time by the rank's clock
  int64_t completed_ns = 0;  // when the CPU noticed; 0 if it has not
  int64_t timeout_ms = 0;
  uint64_t elements = 0;   // of all inputs
  std::string_view dtype;  // of the first input
  bool started = false;    // known only with TORCH_NCCL_ENABLE_TIMING
  bool completed = false;
  bool retired = false;
  bool p2p = false;
};

// What PyTorch's flight recorder wrote for one rank. It does not say which.
struct FlightDump {
  struct Group {
    std::string_view name;
    std::string_view description;
    std::string_view ranks;  // "[12, 13]": left as text, since every dump repeats the world's
  };
  // The numbers are those of collectives or of sends and receives, whichever came last; -1 is none.
  struct Counters {
    int64_t pg_id = -1;
    int64_t enqueued = -1;
    int64_t completed = -1;
  };

  std::vector<Group> groups;
  std::vector<Counters> counters;
  std::vector<FlightEntry> entries;  // oldest first; perhaps only the unfinished
  std::deque<std::string> texts;     // behind those views that are not of the file
};

// Ranks are below this: five times the largest clusters.
constexpr uint32_t kMostFlightRanks = 1 << 20;

bool looks_like_flight_dump(std::string_view content);

struct DumpName {
  std::string series;  // the path up to the rank
  uint32_t rank = 0;
};
// "run/trace_12.pkl.gz" is rank 12 of "run/trace_".
std::optional<DumpName> parse_dump_name(std::string_view path);

// In the group's own order. Nothing if the text is no list of ranks.
std::optional<std::vector<uint32_t>> parse_group_ranks(std::string_view text);

// Reads dumps, as pickle or JSON, one at a time into the same memory.
class FlightDumpReader {
 public:
  FlightDumpReader();
  ~FlightDumpReader();

  // `content` is padded as a JobFile's is. The dump is good until the next call, and as long as
  // `content` is. Null if the content is sound but is something else.
  Result<const FlightDump*> read(std::string_view content);

 private:
  struct Memory;
  std::unique_ptr<Memory> memory_;
};

}  // namespace fabricscope::jobs
