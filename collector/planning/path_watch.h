#pragma once

#include <map>
#include <set>
#include <vector>

#include "collector/planning/ingress_check.h"
#include "collector/planning/planner.h"
#include "collector/planning/spray_watch.h"
#include "collector/planning/table_paths.h"

namespace fabricscope::collector {

struct PathWatchOptions {
  // Rerouting moves a quarter of a switch's flows or more, so this many miss it once in a hundred.
  uint32_t spot_check_legs = 16;
  // In one tick, those with the most dark flows first. Every leg checked costs its host a plan.
  size_t spot_check_switches = 8;
  // The soonest that one switch's paths are checked, or doubted, again.
  Duration hold = 20s;
  // Traces this close together saw the same routes.
  Duration simultaneous = 2s;
  // A hop that is silent in this many traces in a row, while later hops answer, has not merely
  // lost its packets. The leg may have moved to a switch that never answers.
  uint8_t holes_believed = 3;
  // Whose legs are checked in one tick for switches that answer from the wrong port.
  size_t ingress_check_nics = 64;
};

// Decides which traces to believe. A wrong path accuses a healthy link with full confidence, so a
// path in doubt is widened to the set that it may be in, until a new trace narrows it again.
//   - One leg has moved at a switch: every older path through that switch is in doubt.
//   - A flow has gone dark: it cannot be traced, so others through its switches are, to see if
//     they have moved.
//   - A switch does not answer from its ingress port: its answers name it, but not a link.
//   - Packets are sprayed: every path is the set of all shortest ones.
// Legs on InfiniBand cannot be traced, and are left to TablePaths.
class PathWatch {
 public:
  PathWatch(Planner& planner, uint64_t seed, PathWatchOptions options = {});

  // Returns the record to log, if the trace is news.
  std::optional<wire::PathRecord> on_trace(Time now, LegRef leg, const std::vector<TraceHop>& hops);
  void on_dark(const Flow& flow);
  // Any survey: only those of InfiniBand switches matter.
  void on_survey(Time now, const wire::Survey& survey) { table_paths_.on_survey(now, survey); }
  // Takes the forwarding tables of the watch over an earlier topology.
  void take_over(const PathWatch& earlier) { table_paths_.take_over(earlier.table_paths_); }
  // Returns the paths that have been widened or narrowed as a result.
  std::vector<wire::PathRecord> review(Time now);
  // The paths of the flows added since the last call, if they are not going to be traced.
  std::vector<wire::PathRecord> paths_of_new_flows(Time now);

  // A bit for each of the hops whose switch is known not to answer from its ingress port.
  uint32_t vague_hops(const std::vector<TraceHop>& hops) const;
  bool sprayed() const { return spray_.sprayed(); }
  void restore(const wire::Tick& tick) { spray_.restore(tick.sprayed()); }

 private:
  using Changes = std::vector<wire::PathRecord>;

  bool is_poorer(LegRef leg, const std::vector<TraceHop>& hops) const;
  wire::PathRecord set_path(LegRef leg, const std::vector<TraceHop>& hops, Time traced_at);
  void forget_path(Time now, LegRef leg, Changes& changes);
  void on_spraying_changed(Time now, Changes& changes);
  void doubt_rerouted(Time now, Changes& changes);
  void doubt(LegRef leg, const std::map<DeviceId, Time>& rerouted, Changes& changes);
  void spot_check(Time now);
  void review_answers(Changes& changes);

  const Topology& topology_;
  const Planner& planner_;
  FlowTable& table_;
  PathWatchOptions options_;
  SprayWatch spray_;
  TablePaths table_paths_;
  std::map<DeviceId, Time> rerouted_;  // and when that was seen
  std::map<DeviceId, Time> doubted_at_;
  std::map<DeviceId, uint32_t> dark_flows_;
  std::map<DeviceId, Time> checked_at_;
  IngressCheck ingress_;
  size_t next_nic_ = 0;  // where the ingress check goes on
  std::set<DeviceId> vague_switches_;
  bool new_traces_ = true;
};

}  // namespace fabricscope::collector
