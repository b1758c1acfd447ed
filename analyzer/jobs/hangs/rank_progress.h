#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/jobs/flight_dump.h"

namespace fabricscope::jobs {

struct ProcessGroup {
  std::string name;
  std::string description;
  std::vector<uint32_t> members;  // empty where the dumps do not list them
};

// The process groups of all dumps, each parsed and kept once. Those of one name but with different
// members are different groups.
class ProcessGroups {
 public:
  Result<uint32_t> id_of(const FlightDump::Group& group);
  const ProcessGroup& operator[](uint32_t id) const { return groups_[id]; }

 private:
  std::vector<ProcessGroup> groups_;
  // By name, then by the text of the members. Ordered, since comparing is faster than hashing.
  std::map<std::string, std::map<std::string, uint32_t, std::less<>>, std::less<>> ids_;
};

struct RankOperation {
  int64_t seq = 0;
  std::string name;  // "all_reduce", "send"
  std::string dtype;
  uint64_t elements = 0;
  int64_t created_ns = 0;
  bool first = false;  // nothing that the rank enqueued earlier is unfinished
  bool started = false;
};

// How far a rank has come through the collectives of one group.
struct GroupProgress {
  uint32_t group = 0;
  int64_t pg_id = -1;
  int64_t entered = 0;
  int64_t finished = 0;               // at least
  int64_t finished_together = 0;      // the last seen to finish that needs every member
  int64_t open_together = 0;          // the oldest unfinished that needs every member; 0 if none
  bool has_transfers = false;         // so pg_status may be counting those
  std::optional<RankOperation> open;  // the oldest unfinished
  std::optional<RankOperation> done;  // the newest finished
};

// The oldest unfinished send to one peer, or receive from it.
struct OpenTransfer {
  uint32_t group = 0;
  uint32_t peer = 0;  // a rank of the job
  RankOperation operation;
};

// The little of a dump that a diagnosis needs: its size follows the groups, not the entries.
struct RankProgress {
  uint32_t rank = 0;
  uint32_t world_size = 0;  // 0 if the dump does not say
  std::vector<uint32_t> groups;
  std::vector<GroupProgress> progress;  // of the groups that have entries
  std::vector<OpenTransfer> transfers;
  std::vector<FlightDump::Counters> counters;
  uint64_t layout = 0;  // equal for ranks that number their groups alike
  int64_t newest_ns = 0;
  int64_t forgotten_before_ns = 0;  // 0 unless the ring has overwritten entries
  int64_t timeout_ms = 0;
  bool busy = false;       // something is unfinished
  bool timed_out = false;  // and has been given up
  bool moving = false;     // something finished since the watchdog last looked
};

Result<RankProgress> summarize_dump(uint32_t rank, const FlightDump& dump, ProcessGroups& groups);

// One name for all spellings of a collective: "allgather" for "_all_gather_base". Empty if unknown.
std::string_view collective_family(std::string_view name);

}  // namespace fabricscope::jobs
