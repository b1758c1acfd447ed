#pragma once

#include <map>
#include <set>
#include <vector>

#include "collector/planning/planner.h"

namespace fabricscope::collector {

struct PathWatchOptions {
  // Rerouting moves a quarter of a switch's flows or more, so this many miss it once in a hundred.
  uint32_t spot_check_legs = 16;
  // The soonest that one switch's paths are checked, or doubted, again.
  Duration hold = 20s;
  // Traces this close together saw the same routes.
  Duration simultaneous = 2s;
};

// Decides which traces to believe. A wrong path accuses a healthy link with full confidence, so a
// path in doubt is widened to the set that it may be in, until a new trace narrows it again.
//   - One leg has moved at a switch: every older path through that switch is in doubt.
//   - A flow has gone dark: it cannot be traced, so others through its switches are, to see if
//     they have moved.
//   - A switch does not answer from its ingress port: its answers name it, but not a link.
class PathWatch {
 public:
  PathWatch(const Topology& topology, Planner& planner, PathWatchOptions options = {})
      : topology_(topology), planner_(planner), options_(options) {}

  // Returns the record to log, if the trace is taken. Requires a flow that the planner has.
  std::optional<wire::PathRecord> on_trace(Time now, const wire::Trace& trace);
  void on_dark(const Flow& flow);
  // Returns the paths that have been widened or narrowed as a result.
  std::vector<wire::PathRecord> review(Time now);

 private:
  uint32_t vague_hops(const wire::PathRecord& path) const;
  bool take_turn(Time now, std::map<DeviceId, Time>& last_turns, DeviceId device) const;
  void doubt_rerouted(Time now, std::vector<wire::PathRecord>& changes);
  void spot_check(Time now);
  void review_answers(std::vector<wire::PathRecord>& changes);

  const Topology& topology_;
  Planner& planner_;
  PathWatchOptions options_;
  std::map<DeviceId, Time> rerouted_;  // and when that was seen
  std::map<DeviceId, Time> doubted_at_;
  std::set<DeviceId> to_check_;
  std::map<DeviceId, Time> checked_at_;
  std::set<DeviceId> vague_switches_;
  bool new_traces_ = true;
};

}  // namespace fabricscope::collector
