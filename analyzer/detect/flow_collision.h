#pragma once

#include "analyzer/detect/detector.h"
#include "analyzer/hashing/rivalry.h"

namespace fabricscope::analyzer {

struct FlowCollisionOptions {
  // The flows on the link want this many times what it carries, and as many times more than an
  // even spread over its rivals would. Its load must exceed that of any one sender by the same.
  double least_overload = 1.2;
  double most_untraced = 0.1;  // of the flows that could take it
  // With more than this many times the bytes of its flows' senders, the queue is somebody else's.
  double most_over_senders = 1.25;
  // Of its speed. Jobs send in bursts, but a link that queues with less is itself at fault.
  double least_load = 0.05;
  // Below this chance for the whole group, a fair hash does not explain it.
  double least_chance = 1e-3;
  Duration counted_over = 60s;
  // A queue is still reported for a while after its flows have moved.
  Duration outlasted_by = 2min;
  Duration ask_every = 5s;
  Duration retrace_after = 60s;
  // Bounds on the work and the traces of one tick.
  size_t most_links = 256;
  size_t most_lookups = 16'384;
};

// flow_collision: a link between switches has a lasting queue, because a hash has put more of the
// running jobs' flows on it than on its rivals. Flows share links all the time and mostly to no
// harm, so this is never found by itself. It is the cause of a finding of latency or congestion,
// which keeps its detector, its severity and its way to recover.
class FlowCollisions {
 public:
  static constexpr const char* kKind = "flow_collision";

  explicit FlowCollisions(FlowCollisionOptions options = {}) : options_(options) {}

  // Makes it a collision if it is one. `open` is the incident that it continues, or null. Returns
  // false if that is better left as it is.
  bool explain(const Evidence& evidence, const api::Incident* open, Finding& finding);
  // Asks for the paths of the flows that may be in the queues.
  void ask(const Evidence& evidence, std::span<const stored::Tracked> tracked,
           wire::ProbeRequest& request);

 private:
  std::vector<Rivalry> rivalries_at(const Evidence& evidence, const api::Incident& incident);
  bool retell(const Evidence& evidence, const Rivalry& rivalry, Finding& finding) const;

  FlowCollisionOptions options_;
  RunningFlows running_;
  Time updated_at_;
  LinksOutOfUse out_;
  size_t links_examined_ = 0;
  Time asked_at_;
};

}  // namespace fabricscope::analyzer
