#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "agent/probe/burst_pacer.h"
#include "agent/probe/flow_prober.h"
#include "agent/probe/responder.h"
#include "agent/probe/tracer.h"

namespace fabricscope::agent {

// Running totals for one port, across every time it is opened.
struct ProbeCounters {
  uint64_t probes_sent = 0;
  uint64_t burst_probes_sent = 0;
  uint64_t answers_sent = 0;
  uint64_t answers_received = 0;
  uint64_t trace_packets_sent = 0;
  uint64_t send_failures = 0;
  uint64_t receive_overruns = 0;
  uint64_t probes_refused = 0;  // by peers of another wire version
  std::array<uint64_t, kDropReasonNames.size()> dropped{};
};

// Everything that one open NIC does: it probes, answers and traces its share of the plan.
class NicProber : private TransportEvents {
 public:
  NicProber(Time now, std::unique_ptr<Transport> transport, uint64_t epoch, uint8_t traffic_class,
            const wire::ProbeKey& key, ProbeCounters& counters);

  // Takes over the plan's flows on `port`. Report first: results are counted against a plan.
  void apply(Time now, const wire::Plan& plan, uint32_t port);
  // Takes those that are for its own flows.
  void add_bursts(Time now, const std::vector<wire::Burst>& bursts);
  // Drops it if too many are under way.
  void look_up(Time now, const wire::Lookup& lookup);
  bool is_bursting() const { return bursts_.active(); }

  // Handles what has arrived, then what has timed out, then sends what is due.
  void run(Time now);
  Time next_wakeup() const;
  void on_stall(Time now) { listening_since_ = now; }

  bool has_urgent_news(Time now) const;
  // `report` already has a zero for each count of the plan.
  void report(Time now, wire::Report& report);

  const Endpoint& endpoint() const { return endpoint_; }
  const TransportInfo& info() const { return transport_->info(); }
  // Why this NIC must be closed; empty while it works.
  const std::string& broken() const { return broken_; }

 private:
  struct Peering {
    wire::Plan::Flow plan;
    Endpoint peer;
  };
  struct Probed : Peering {
    FlowProber prober;
    uint32_t index = 0;  // in the plan
    size_t turn = 0;
    bool unpinned = false;
    bool reached = false;
  };
  // All that must be known of every flow at each wake-up and packet, in few cache lines, since the
  // caches are cold by then.
  struct Turn {
    FlowId id;
    Probed* flow;
    Time due;
    Time look_at;  // when it is due or has a probe to settle
    IpAddress peer;
    uint64_t peer_epoch;
  };

  void on_sent(const SendTag& tag, Stamp stamp) override;
  void on_send_failed(const SendTag& tag, const std::string& cause) override;
  void on_received(std::span<const uint8_t> start, size_t size, const Arrival& arrival) override;
  void on_hop(const HopReply& reply) override { tracer_.on_hop(now_, reply); }
  void on_overrun() override;
  void on_broken(const std::string& cause) override { broken_ = cause; }

  void apply_probed(const wire::Plan& plan);
  void apply_answered(const wire::Plan& plan);
  uint8_t class_of(const Peering& flow) const;
  Probed* find_probed(FlowId id);
  bool has_fallen_silent(Time now) const;
  void take_turns();
  void send_bursts();
  bool send_probe(FlowId id, Probed& flow);
  void send_trace(const Tracer::Step& step);
  bool send(Packet packet, const Endpoint& to, uint32_t source_port, uint8_t traffic_class,
            uint8_t hop_limit = 0);
  void on_not_sent(const SendTag& tag);
  bool answer(const Packet& probe, const Arrival& arrival);
  void on_other_version(const Packet& packet);
  void on_delivered(FlowId id, Probed& flow, const Arrival& arrival);
  void learn_endpoint(const Endpoint& peer);
  bool pins(uint32_t source_port);
  void report_flow(Probed& flow, wire::Report& report);

  std::unique_ptr<Transport> transport_;
  Endpoint endpoint_;
  uint8_t traffic_class_;
  PacketCodec codec_;
  ProbeCounters& counters_;

  std::vector<uint32_t> sizes_;
  Duration timeout_{};
  std::map<FlowId, Probed> probed_;
  std::vector<Turn> turns_;
  Time next_due_ = Time::max();
  Duration shortest_interval_{};
  Time next_look_ = Time::max();
  std::map<FlowId, Peering> answered_;
  std::map<FlowId, Peering> lookups_;
  BurstPacer bursts_;
  Responder responder_;
  Tracer tracer_;

  Time now_;
  Time listening_since_;
  wire::NicReport period_;      // counts since the last report
  bool scout_arrived_ = false;  // since the last report, and with no trace to tell of it
  bool has_had_loss_ = false;   // since the last report
  mutable Time silent_from_;    // no answered flow can fall silent sooner
  bool greeted_ = false;
  std::vector<FlowId> to_greet_;
  std::set<IpAddress> other_versions_;  // the peers that have been named
  std::string broken_;
};

}  // namespace fabricscope::agent
