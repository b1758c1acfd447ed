#pragma once

#include <vector>

#include "tests/sim/flow_table.h"
#include "tests/sim/links.h"
#include "tests/sim/machines.h"

namespace fabricscope::sim {

struct ProbeTotals {
  uint64_t routine = 0;
  uint64_t burst = 0;
};

// Every probe and answer. A flow on which nothing can go wrong is left alone, and its probes are
// counted when they are asked for. Whatever could change that must first have the flow watched,
// and it is then followed probe by probe until it is calm again.
class Traffic {
 public:
  struct Retrace {
    uint32_t nic;
    uint32_t slot;
  };

  Traffic(const Topology& topology, Machines& machines, Routing& routing, Links& links,
          bool spraying, Time now, Dice dice);

  void advance(Time to);
  Time now() const { return now_; }

  // What a plan says of all flows.
  void configure(const wire::Plan& plan);
  // Puts one leg of a flow in the plan of the NIC that sends it, and returns the flow's slot.
  uint32_t plan(uint32_t nic, size_t leg, const wire::Plan::Flow& planned);
  void unplan(uint32_t slot, size_t leg);
  // Returns the flow, or null if the host does not probe it.
  const LiveFlow* burst(uint32_t host, const wire::Burst& burst);
  // Moves the counts of a plan's flows into a report.
  void report(const std::vector<uint32_t>& slots, wire::Report& report);

  void impair(LinkId link, const Impairment& impairment);
  // Call after changing the routing.
  void reroute();
  // Call before changing whether a NIC is open, stalled or routable.
  void watch_nic(uint32_t nic);
  // Call once a NIC has been opened anew.
  void reopen(uint32_t nic);

  // The way that the next packet of a leg takes.
  Route next_route(const LiveFlow& flow, size_t leg);
  const FlowTable& flows() const { return flows_; }
  // The legs that loss has called to be traced again.
  std::vector<Retrace> take_retraces() { return std::exchange(retraces_, {}); }
  // Unwatched flows' probes are added when they are reported.
  const ProbeTotals& totals() const { return totals_; }

 private:
  void watch(uint32_t slot);
  void watch_unless_calm(uint32_t slot);
  void catch_up(LiveFlow& flow);
  static bool nears_background_loss(const LiveFlow& flow);
  bool is_calm(const LiveFlow& flow);
  bool meets_impairment(const LiveFlow& flow);
  bool may_cross(const LiveFlow& flow, LinkId link);
  void start_probing(LiveFlow& flow);
  void measure_routes(LiveFlow& flow);
  double background(const Route& route) const;
  void draw_background_loss(LiveFlow& flow);

  void follow(uint32_t slot, Time to);
  void send_due_probes(uint32_t slot, Time to);
  void send_probe(uint32_t slot, Time due, bool in_burst);
  bool respond(uint32_t slot, const Exchange::Probe& probe, Time at, double waited_ns,
               bool answer_is_doomed);
  std::optional<double> carry(const LiveFlow& flow, size_t leg, uint32_t sequence, Time at);
  bool try_send(uint32_t nic);
  void report_flow(uint32_t slot, wire::Report& report);
  void report_trouble(const LiveFlow& flow, wire::FlowTrouble& trouble) const;

  const Topology& topology_;
  Machines& machines_;
  Routing& routing_;
  Links& links_;
  bool spraying_;
  Time now_;
  Dice dice_;
  std::vector<uint32_t> sizes_;
  Duration timeout_{};
  FlowTable flows_;
  std::vector<uint32_t> watched_;
  std::vector<Retrace> retraces_;
  ProbeTotals totals_;
};

}  // namespace fabricscope::sim
