#pragma once

#include <optional>
#include <vector>

#include "proto/agent.pb.h"
#include "tests/sim/dice.h"
#include "tests/sim/routing.h"

namespace fabricscope::load {

struct ModelOptions {
  double loss = 1e-5;  // of each probe, and again of each answer
  Duration report_interval = 10s;
  bool counters = true;
  // For the first half of each such time, one cable between switches drops a fifth of its packets.
  Duration fault_interval{};
};

// What all modelled agents share.
struct ModelFabric {
  ModelFabric(const Topology& given, ModelOptions chosen);

  std::optional<LinkId> faulty_link(Time now) const;

  const Topology& topology;
  ModelOptions options;
  sim::Routing routing;
  sim::Dice dice{1};
  std::vector<LinkId> uplinks;
};

// Says what an agent would on the cadence that it would, from the rates in its plan and without
// sending a probe. It has no socket and no clock.
class ModelAgent {
 public:
  ModelAgent(ModelFabric& fabric, DeviceId host, Time now);

  const std::string& name() const { return fabric_.topology.device(host_).name; }
  uint64_t epoch() const { return epoch_; }
  uint64_t plan_version() const { return plan_version_; }
  wire::Registration registration() const;

  // Cut a report first, if there is a plan to cut it against.
  void adopt(Time now, const wire::Plan& plan);
  void follow_up(const wire::PlanReply& reply);

  // The greatest time while it has no plan.
  Time report_due() const { return due_; }
  // Requires a plan, and an empty report.
  void cut_report(Time now, wire::Report& report);

 private:
  struct Leg {
    uint64_t flow;
    Time trace_due;
    PortId peer;
    uint32_t serial;
    uint32_t interval_us;
    uint16_t source_port;
    uint16_t peer_source_port;
    uint16_t burst;  // probes since the last report
    uint8_t nic;
    uint8_t switches;
    bool reverse;
    bool wanted;  // its trace goes before others
  };

  PortId port(uint32_t nic) const { return fabric_.topology.device(host_).ports.at(nic); }
  Leg leg_of(Time now, const wire::Plan::Flow& flow, bool reverse) const;
  sim::Route route(const Leg& leg, bool back = false) const;
  void hurry();
  void schedule();
  void draw_loss(Time after);
  void count_probes(Time now, wire::Report& report, std::vector<uint32_t>& sends);
  void lose(Time now, uint32_t position, wire::LostProbe::Fate fate, wire::Report& report);
  void add_losses(Time now, wire::Report& report);
  void add_traces(Time now, wire::Report& report);
  void add_trace(const Leg& leg, wire::Report& report) const;
  void add_counters(Time now, wire::Report& report);

  ModelFabric& fabric_;
  DeviceId host_;
  Time started_at_;
  uint64_t epoch_;
  uint32_t delay_ns_;
  uint64_t plan_version_ = 0;
  uint32_t sizes_ = 0;
  Duration trace_interval_{};
  std::vector<Leg> legs_;  // those that it probes, in the plan's order, and then the rest
  uint32_t probed_ = 0;
  double probes_per_second_ = 0;
  std::vector<Leg> lookups_;
  std::vector<double> trace_packets_;  // by NIC: that it has had time for, and has yet to use

  uint64_t sequence_ = 0;
  Time period_start_;
  Time due_ = Time::max();
  Time next_loss_ = Time::max();
  Time counted_at_;
  Time stated_at_;
};

}  // namespace fabricscope::load
