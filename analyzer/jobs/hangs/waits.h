#pragma once

#include <map>
#include <string>
#include <vector>

#include "analyzer/jobs/hangs/rank_progress.h"

namespace fabricscope::jobs {

using RankDumps = std::map<uint32_t, RankProgress>;

// A group's oldest unfinished collective, or a send or receive, and where each party stands.
// A party that has finished it, or whose dump cannot tell, is in none of the lists.
struct Wait {
  uint32_t group = 0;
  std::string name;
  int64_t seq = 0;
  bool transfer = false;
  std::vector<uint32_t> inside;     // it is their oldest unfinished operation
  std::vector<uint32_t> unstarted;  // the same, but the GPU has not begun it while another's has
  std::vector<uint32_t> queued;     // behind an older one
  std::vector<uint32_t> outside;    // have not entered it
  std::vector<uint32_t> stalled;    // see WaitGraph::stalled
  std::vector<uint32_t> absent;     // left no dump
  size_t finished = 0;
  size_t unknown = 0;
  // If the parties disagree: who called what, as "all_reduce of 16 Float".
  std::map<std::string, std::vector<uint32_t>> calls;
};

struct WaitGraph {
  std::vector<Wait> waits;
  // Ranks that have not finished a collective that others have, although it needed them.
  struct Stall {
    uint32_t group = 0;
    int64_t seq = 0;
    int64_t behind = 0;  // collectives, over all groups
  };
  std::map<uint32_t, Stall> stalled;
  // Ranks that have not entered a collective that others have finished: their dumps are older.
  std::vector<uint32_t> outdated;
  uint32_t world_size = 0;
  bool size_is_stated = false;  // by a group that lists every rank
};

// Takes time in proportion to the memberships of groups, however many ranks wait for how many.
WaitGraph find_waits(const RankDumps& dumps, const ProcessGroups& groups);

}  // namespace fabricscope::jobs
