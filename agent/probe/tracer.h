#pragma once

#include <map>
#include <optional>
#include <random>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "agent/probe/transport.h"
#include "common/base/time.h"

namespace fabricscope::agent {

struct TracerOptions {
  Duration reply_timeout = 500ms;
  // Enough that 5% loss spoils one hop in 8,000.
  int attempts_per_hop = 3;
  // Refreshes are scattered between these, so that rerouting shows within seconds on some leg.
  Duration earliest_refresh = 2min;
  Duration refresh_interval = 10min;
  // The soonest that loss, or a length that keeps changing, has a path traced again.
  Duration retrace_interval = 15s;
  // A trace with silent hops is repeated after this, then twice this, up to `refresh_interval`.
  Duration first_retry = 5s;
  // Where a trace takes longer, a NIC spends minutes on its first ones. They wait for its routine
  // reports, or a large fabric would send ten times as many meanwhile.
  Duration quick_trace = 1s;
  // A trace is whole only if the peer is heard this soon before it ends, or that soon after.
  Duration heard_within = 1s;
  Duration vouched_within = 5s;
};

// Learns the paths that leave one NIC, by packets that expire at each switch in turn. They stop
// short of the peer, so tracing needs nothing from it and never disturbs it.
class Tracer {
 public:
  struct Target {
    bool reverse = false;  // the path is that of the flow's answers
    IpAddress peer;
    uint16_t source_port = 0;  // with 0 nothing is sent, and every hop is silent
    uint32_t switches = 0;     // how far to trace until the length is measured
    uint32_t serial = 0;       // a new one starts the trace afresh
    bool scout = false;        // it waits for its length instead
    bool once = false;         // it is a lookup

    bool operator==(const Target&) const = default;
  };

  struct Step {
    FlowId flow;
    uint8_t hop_limit;
    uint32_t sequence;
  };

  explicit Tracer(uint32_t seed, TracerOptions options = {}) : options_(options), random_(seed) {}

  // Keeps what it knows of the targets that stay. It sends one packet per `interval` at most.
  void set_targets(Time now, const std::map<FlowId, Target>& targets, Duration interval);
  // Traces it as soon as can be, reports it at once, and then forgets it.
  void look_up(Time now, FlowId id, Target target);
  bool has(FlowId flow) const { return traces_.contains(flow); }
  void retrace(Time now, FlowId flow);
  // A packet from the flow's peer has passed this many routers. Ours are taken to pass as many.
  void on_length(Time now, FlowId flow, uint8_t routers);

  // The packet to send now, if any.
  std::optional<Step> next_step(Time now);
  void on_hop(Time now, const HopReply& reply);
  Time next_wakeup() const;

  // Whether, since the last report, a path has changed, been traced on request, or been learned
  // quickly or for a scout.
  bool has_news() const { return has_news_; }
  void report(wire::Report& report);

 private:
  using Hops = std::vector<std::optional<IpAddress>>;

  struct Trace {
    Target target;
    Time due;
    Duration retry_after{};
    // Every packet of the flow looks at these four.
    Time finished_at;
    std::optional<uint8_t> length;  // as last measured
    bool whole = false;             // `last_result` has had the measured length
    Time heard_at;
    uint32_t goal = 0;  // hops; fixed for the trace under way, so that it ends however lengths flap
    Hops hops;          // so far
    std::optional<Hops> last_result;
    int attempts = 0;
    std::optional<uint32_t> awaited;  // the sequence number in flight, until `due`
    bool unreported = false;
    bool asked = false;
    bool lossy = false;
    bool resized = false;  // the next trace is for a new length
    Time next_resize;

    bool under_way() const { return !hops.empty() || attempts > 0; }
    bool needs_packets() const { return goal > 0 && target.source_port != 0; }
  };

  void record_hop(Time now, Trace& trace, std::optional<IpAddress> hop);
  void finish(Time now, Trace& trace);
  void compare_length(Time now, Trace& trace);
  Time earliest_due() const;
  bool must_wait(const Trace& trace) const;

  TracerOptions options_;
  std::map<FlowId, Trace> traces_;
  boost::unordered_flat_map<FlowId, Trace*> of_flows_;  // all but lookups; for every packet
  Duration interval_{};
  Time next_send_;
  // The least `due`; forgotten whenever one may change.
  mutable std::optional<Time> earliest_due_;
  uint32_t last_sequence_ = 0;
  bool has_news_ = false;
  std::minstd_rand random_;
};

}  // namespace fabricscope::agent
