#include "analyzer/evidence/port_table.h"

#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

class PortsTold : public ::testing::Test {
 protected:
  // Seconds from the start.
  wire::PortPeriod& period(int from, int to, const std::string& name = "swp1") {
    wire::PortPeriod& it = *report.add_ports();
    it.set_port(name);
    it.set_from_us(to_micros(start + from * 1s));
    it.set_to_us(to_micros(start + to * 1s));
    it.set_counted(bit_of(Metric::TX_DISCARDS));
    return it;
  }
  static void count(wire::PortPeriod& in, uint32_t key, uint64_t value) {
    in.add_keys(key);
    in.add_counts(value);
  }
  void deliver(int at, const std::string& device = "leaf-0") {
    report.set_switch_name(device);
    table.add(start + at * 1s, "poller", std::nullopt, {}, std::exchange(report, {}));
    table.on_tick(start + at * 1s);
  }
  double discards() const {
    return table.find(port)->total(Metric::TX_DISCARDS, {start, start + 1h});
  }

  const Time start = from_micros(1'790'000'000'000'000);
  const Topology topology = testing::make_topology({});
  const PortId port = testing::must(topology.port_named("leaf-0:swp1"));
  const uint32_t whole = MetricKey(Metric::TX_DISCARDS).code();
  PortTable table{topology};
  wire::CounterReport report;
};

TEST_F(PortsTold, WhatIsNotCountedIsNotZero) {
  period(0, 10);
  deliver(10);
  EXPECT_EQ(table.find(port)->count(Metric::TX_DISCARDS, {start, start + 1h}).value().total, 0);
  EXPECT_FALSE(table.find(port)->count(Metric::RX_CRC_ERRORS, {start, start + 1h}));
}

TEST_F(PortsTold, TwoPollersDuringAHandOverCountOnce) {
  count(period(0, 10), whole, 5);
  count(period(2, 12), whole, 5);
  count(period(10, 20), whole, 7);
  count(period(5, 15), whole, 7);
  deliver(20);
  EXPECT_EQ(discards(), 12);
}

TEST_F(PortsTold, AQueueThatIsRefreshedAfterItsPortCountsOnce) {
  count(period(0, 10), whole, 40);
  count(period(10, 20), MetricKey(Metric::TX_DISCARDS, 3).code(), 40);
  deliver(20);
  EXPECT_EQ(discards(), 40);
}

TEST_F(PortsTold, MetricsOfALaterVersionAreSkipped) {
  wire::PortPeriod& it = period(0, 10);
  count(it, 60 << 8, 9);
  count(it, ~0U, 9);
  count(it, whole, 1);
  deliver(10);
  EXPECT_EQ(table.find(port)->periods().at(0).counts.size(), 1);
}

TEST_F(PortsTold, SparePortsAndHostsPassedOffAsSwitchesAreNotKept) {
  wire::PortState& state = *period(0, 10, "swp32").mutable_state();
  state.add_keys(MetricKey(Metric::UP).code());
  state.add_levels(0);
  deliver(10);
  period(0, 10, "eth0");
  deliver(10, "gpu-01");
  EXPECT_TRUE(table.known().empty());
  EXPECT_TRUE(table.down().empty());
}

TEST_F(PortsTold, APortGoesStaleAndAPeriodFromTheFutureDoesNotHideLaterOnes) {
  period(0, 10);
  period(10, 5000);
  deliver(10);
  EXPECT_NE(table.current(port), nullptr);
  deliver(120);
  EXPECT_EQ(table.current(port), nullptr);
  count(period(120, 130), whole, 2);
  deliver(130);
  EXPECT_EQ(discards(), 2);
}

}  // namespace
}  // namespace fabricscope::analyzer
