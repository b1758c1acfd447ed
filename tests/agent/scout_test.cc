// Two NICs and one flow between them, which is a scout or is not.
#include "tests/support/fabrics.h"
#include "tests/support/network.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

// As on InfiniBand, no packet tells how far it has come.
class WithoutLengths : public Transport, private TransportEvents {
 public:
  explicit WithoutLengths(std::unique_ptr<Transport> inner) : inner_(std::move(inner)) {}

  const TransportInfo& info() const override { return inner_->info(); }
  bool claim(uint16_t port) override { return inner_->claim(port); }
  SendOutcome send(const Outgoing& packet) override { return inner_->send(packet); }
  void poll(TransportEvents& events) override {
    events_ = &events;
    inner_->poll(*this);
  }

 private:
  void on_received(std::span<const uint8_t> start, size_t size, const Arrival& arrival) override {
    events_->on_received(start, size, {arrival.stamp});
  }
  void on_sent(const SendTag& tag, Stamp stamp) override { events_->on_sent(tag, stamp); }
  void on_send_failed(const SendTag& tag, const std::string& cause) override {
    events_->on_send_failed(tag, cause);
  }
  void on_hop(const HopReply& reply) override { events_->on_hop(reply); }
  void on_overrun() override { events_->on_overrun(); }
  void on_broken(const std::string& cause) override { events_->on_broken(cause); }

  std::unique_ptr<Transport> inner_;
  TransportEvents* events_ = nullptr;
};

class Scouting : public ::testing::Test {
 protected:
  struct End {
    PortId port;
    ProbeCounters counters;
    std::unique_ptr<NicProber> nic;
    bool was_urgent = false;
  };

  void start(bool scout, bool lengths = true) {
    for (End* end : {&prober, &responder}) {
      end->nic.reset();
      end->was_urgent = false;
      auto transport = testing::must(network.open(end->port));
      if (!lengths) transport = std::make_unique<WithoutLengths>(std::move(transport));
      end->nic = std::make_unique<NicProber>(now, std::move(transport), 1, 0, wire::ProbeKey(),
                                             end->counters);
    }
    for (End* end : {&prober, &responder}) {
      wire::Plan plan;
      plan.add_sizes(128);
      plan.set_timeout_us(500'000);
      plan.set_trace_interval_us(500'000);
      wire::Plan::Flow& flow = end == &prober ? *plan.add_probed() : *plan.add_answered();
      flow.set_id(1);
      *flow.mutable_peer() = (end == &prober ? responder : prober).nic->endpoint().to_message();
      flow.set_source_port(61000);
      flow.set_peer_source_port(61000);
      flow.set_interval_us(200'000);
      flow.set_max_payload_bytes(1024);
      flow.set_scout(scout);
      end->nic->apply(now, plan, 0);
    }
  }

  void run_for(Duration duration) {
    for (const Time until = now + duration; now < until; now += 20ms) {
      for (End* end : {&prober, &responder}) {
        end->nic->run(now);
        end->was_urgent |= end->nic->has_urgent_news(now);
      }
    }
  }

  wire::Report report_of(End& end) const {
    wire::Report report;
    report.add_delivered(0);
    report.add_network_rtt_ns(0);
    report.add_host_delay_ns(0);
    end.nic->report(now, report);
    end.was_urgent = false;
    return report;
  }

  const Topology topology = testing::make_topology();
  testing::Network network{topology, 1};
  Time now = testing::kStart;
  End prober{testing::port_named(topology, "gpu-01:eth0")};
  End responder{testing::port_named(topology, "gpu-04:eth1")};
};

TEST_F(Scouting, BothEndsTraceAScoutAndNeitherAFlowWithNoSwitches) {
  for (const bool scout : {true, false}) {
    start(scout);
    run_for(3s);
    for (End* end : {&prober, &responder}) {
      EXPECT_EQ(end->was_urgent, scout);
      const wire::Report report = report_of(*end);
      ASSERT_EQ(report.traces_size(), scout ? 1 : 0);
      if (!scout) continue;
      EXPECT_EQ(report.traces(0).hops_size(), 3);
      EXPECT_TRUE(report.traces(0).whole());
    }
  }
}

TEST_F(Scouting, AnOverlayGivesAWholeTraceWithNoHops) {
  network.hides_hops = true;
  network.extra_ns[fabricscope::link_from(prober.port)] = 7'000;
  start(true);
  run_for(1s);
  const wire::Report report = report_of(prober);
  ASSERT_EQ(report.traces_size(), 1);
  EXPECT_TRUE(report.traces(0).whole() && report.traces(0).hops().empty());
  EXPECT_EQ(prober.counters.trace_packets_sent, 0U);
  EXPECT_EQ(report.network_rtt_ns(0), 8 * testing::Network::kLinkNs + 7'000);
}

TEST_F(Scouting, AScoutThatGoesDarkIsNoTroubleAtEitherEnd) {
  for (const bool scout : {true, false}) {
    for (const End* cut : {&prober, &responder}) {
      network.losses.clear();
      start(scout);
      run_for(3s);
      report_of(prober);
      report_of(responder);
      network.losses[fabricscope::link_from(cut->port)] = [](const auto&) { return 1.0; };
      run_for(5s);
      EXPECT_EQ(prober.was_urgent, !scout);
      EXPECT_EQ(responder.was_urgent, !scout);
      EXPECT_EQ(report_of(prober).troubles().empty(), scout);
    }
  }
}

TEST_F(Scouting, AScoutWithNoRouteIsNotHeldAgainstEitherNic) {
  for (const bool scout : {true, false}) {
    for (End* end : {&prober, &responder}) {
      network.refusing_nics = {{end->port, {SendOutcome::kUnroutable, "no route"}}};
      start(scout);
      run_for(400ms);
      EXPECT_EQ(end->nic->has_urgent_news(now), !scout);
      const wire::NicReport nic = report_of(*end).nics(0);
      EXPECT_EQ(nic.sends() + nic.send_failures() + nic.unroutable() == 0, scout);
    }
  }
}

TEST_F(Scouting, WithNoLengthsOnlyTheFirstDeliveryIsNews) {
  start(true, false);
  run_for(1s);
  EXPECT_TRUE(prober.was_urgent);
  const wire::Report report = report_of(prober);
  EXPECT_GT(report.delivered(0), 0U);
  EXPECT_EQ(report.traces_size(), 0);
  run_for(2s);
  EXPECT_FALSE(prober.was_urgent);
}

}  // namespace
}  // namespace fabricscope::agent
