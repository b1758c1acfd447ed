#include "analyzer/evidence/flow_table.h"

#include "analyzer/evidence/hot_places.h"
#include "analyzer/localize/component.h"
#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using testing::kStart;

// One flow, from gpu-01:eth0 to gpu-03:eth0, with one size of probe.
class OneFlow : public ::testing::Test {
 protected:
  static constexpr FlowSlot kSlot{0};

  OneFlow() { plan(kStart, 1, {7}); }

  DeviceId host(const char* name) const { return *topology.find_device(name); }

  void plan(Time at, uint64_t version, const std::vector<uint64_t>& ids, Duration timeout = {}) {
    wire::PlanRecord record;
    record.set_version(version);
    record.add_sizes(0);
    record.set_timeout_us(static_cast<uint32_t>(timeout.count()));
    for (const uint64_t id : ids) {
      *record.add_flows() = Flow::between(FlowId{id}, testing::port_named(topology, "gpu-01:eth0"),
                                          testing::port_named(topology, "gpu-03:eth0"), 1, 2)
                                .to_record();
    }
    table.add_plan(at, host("gpu-01"), record);
    plan_version = version;
  }

  bool report(Interval period, const std::vector<uint32_t>& delivered,
              const wire::FlowTrouble& trouble = {}) {
    wire::Report made;
    made.set_plan_version(plan_version);
    for (const uint32_t count : delivered) {
      made.add_delivered(count);
      made.add_network_rtt_ns(0);
      made.add_host_delay_ns(0);
    }
    *made.add_troubles() = trouble;
    return table.add_report(host("gpu-01"), made, period);
  }

  // Sent 10 s in, and reported unanswered 2 s later.
  void add_unanswered(uint32_t sequence, uint32_t delivered = 0) {
    wire::FlowTrouble trouble;
    trouble.set_prober_epoch(1);
    trouble.set_target(42);
    wire::LostProbe& lost = *trouble.add_lost();
    lost.set_sequence(sequence);
    lost.set_fate(wire::LostProbe::FATE_UNANSWERED);
    lost.set_age_us(2'000'000);
    report({kStart + 2s, kStart + 12s}, {delivered}, trouble);
  }

  void receive(uint32_t sequence, bool answers_failed) {
    table.add_plan(kStart, host("gpu-03"), wire::PlanRecord());
    wire::Report made;
    wire::Receipt& receipt = *made.add_receipts();
    receipt.set_flow(7);
    receipt.set_prober_epoch(1);
    receipt.add_sequences(sequence);
    receipt.set_answers_failed(answers_failed);
    table.add_report(host("gpu-03"), made, {kStart, kStart + 12s});
  }

  void vouch(const std::vector<Listening>& spells) {
    table.judge_unanswered([&](PortId) { return std::span(spells); });
  }

  void trace(Time at, const std::vector<std::string>& ports) {
    wire::PathRecord path;
    path.set_flow(7);
    path.set_traced_at_us(to_micros(at));
    for (const std::string& port : ports)
      path.add_hops(static_cast<int32_t>(number(testing::port_named(topology, port))));
    Path before;
    table.set_path(at, path, before);
  }

  std::pair<double, double> counts(Direction direction, FlowSlot slot = kSlot) const {
    const Tally tally = table.tally(leg_of(slot, direction), {kStart, kStart + 600s});
    return {tally.sent, tally.lost};
  }

  Topology topology = testing::make_topology();
  Routes routes{topology};
  FlowTable table{routes};
  uint64_t plan_version = 0;
};

TEST_F(OneFlow, AnUnansweredProbeCountsOnlyOnceTheResponderVouches) {
  add_unanswered(1);
  vouch({{{kStart, kStart + 12s}, 42}});  // ends before a receipt could come
  EXPECT_EQ(counts(Direction::kForward), std::pair(0.0, 0.0));
  vouch({{{kStart, kStart + 20s}, 42}});
  EXPECT_EQ(counts(Direction::kForward), std::pair(1.0, 1.0));
  EXPECT_EQ(counts(Direction::kReverse), std::pair(0.0, 0.0));
  EXPECT_EQ(table.take_fresh_losses().size(), 1U);

  wire::FlowTrouble retraction;
  retraction.set_prober_epoch(1);
  retraction.add_retracted(1);
  report({kStart + 12s, kStart + 13s}, {0}, retraction);
  EXPECT_EQ(counts(Direction::kForward), std::pair(0.0, 0.0));
}

TEST_F(OneFlow, ALaterSpellOrAnotherEndpointVouchesForNothing) {
  add_unanswered(1);
  vouch({{{kStart + 10s, kStart + 20s}, 42}, {{kStart, kStart + 20s}, 43}});
  EXPECT_EQ(counts(Direction::kForward), std::pair(0.0, 0.0));
}

TEST_F(OneFlow, AReceiptMovesTheLossToTheWayBackUnlessTheAnswerNeverLeft) {
  add_unanswered(1);
  add_unanswered(2);
  receive(1, false);
  receive(2, true);
  vouch({{{kStart, kStart + 20s}, 42}});
  EXPECT_EQ(counts(Direction::kForward), std::pair(1.0, 0.0));
  EXPECT_EQ(counts(Direction::kReverse), std::pair(1.0, 1.0));
}

TEST_F(OneFlow, DeliveriesAreNotSpreadIntoTheDark) {
  add_unanswered(1, 40);
  EXPECT_DOUBLE_EQ(table.delivered(kSlot, {kStart + 10s, kStart + 20s}), 0);
  EXPECT_DOUBLE_EQ(table.delivered(kSlot, {kStart + 6s, kStart + 20s}), 20);
}

TEST_F(OneFlow, DeliveriesAfterADarkSpellAreNotSpreadBackIntoIt) {
  add_unanswered(1);
  wire::FlowTrouble trouble;
  wire::LostProbe& last = *trouble.add_lost();
  last.set_sequence(2);
  last.set_fate(wire::LostProbe::FATE_PROBE_LOST);
  last.set_age_us(4'000'000);
  report({kStart + 12s, kStart + 22s}, {12}, trouble);
  EXPECT_DOUBLE_EQ(table.delivered(kSlot, {kStart, kStart + 18s}), 0);
  EXPECT_DOUBLE_EQ(table.delivered(kSlot, {kStart, kStart + 20s}), 6);
}

TEST_F(OneFlow, DeliveriesCountOnlyOnceTheirLossesCouldHaveBeenReported) {
  plan(kStart, 2, {7}, 500ms);
  report({kStart, kStart + 10s}, {100});
  EXPECT_EQ(counts(Direction::kForward).first, 95);
  Series series({kStart, kStart + 10s});
  table.add_to(series, leg_of(kSlot, Direction::kForward));
  EXPECT_DOUBLE_EQ(series.slots[series.slot_of(kStart + 9s)].sent, 5);
  EXPECT_DOUBLE_EQ(series.slots[series.slot_of(kStart + 9600ms)].sent, 0);
}

TEST_F(OneFlow, ANewPathDoesNotInheritTheOldOnesProbes) {
  report({kStart, kStart + 10s}, {30});
  trace(kStart + 11s, {"leaf-0:swp1"});
  trace(kStart + 12s, {"leaf-0:swp1", "spine-0:swp1", "leaf-1:swp49"});
  EXPECT_EQ(counts(Direction::kForward).first, 30);
  trace(kStart + 13s, {"leaf-0:swp1", "spine-0:swp2", "leaf-1:swp49"});
  EXPECT_EQ(counts(Direction::kForward).first, 0);
  EXPECT_EQ(counts(Direction::kReverse).first, 30);

  wire::FlowTrouble unpinned;
  unpinned.set_forward_unpinned(true);
  report({kStart + 10s, kStart + 14s}, {0}, unpinned);
  trace(kStart + 14s, {"leaf-0:swp1", "spine-0:swp2", "leaf-1:swp49"});
  EXPECT_FALSE(table.legs().path(leg_of(kSlot, Direction::kForward)).exact());
}

TEST_F(OneFlow, AFlowKeepsItsCountsAcrossPlansAndItsSlotIsReusedClean) {
  report({kStart, kStart + 10s}, {30});
  plan(kStart + 10s, 2, {8, 7});
  EXPECT_FALSE(report({kStart + 10s, kStart + 20s}, {5}));
  EXPECT_TRUE(report({kStart + 10s, kStart + 20s}, {5, 31}));
  EXPECT_EQ(counts(Direction::kForward).first, 61);

  plan(kStart + 20s, 3, {8});
  EXPECT_TRUE(table.flow(kSlot).retired());
  for (int second = 0; second < 10; ++second)
    table.forget_before(kStart + 21s + second * 1s, kStart);
  EXPECT_EQ(table.legs().count(), 2U);
  plan(kStart + 200s, 4, {8, 9});
  EXPECT_EQ(table.flow(kSlot).id, FlowId{9});
  EXPECT_EQ(counts(Direction::kForward).first, 0);
}

TEST_F(OneFlow, ACollectorThatNeverListensCannotPileUpPlans) {
  Time now = kStart;
  for (uint64_t version = 2; version < 100; ++version) plan(now += 1min, version, {7});
  for (int second = 0; second < 10; ++second) table.forget_before(now + second * 1s, now + 1h);
  EXPECT_EQ(table.probes_of(host("gpu-01")).plans.size(), 16U);
}

TEST_F(OneFlow, APlaceIsHotFromSevenSlotsUntilItsLossesAreOld) {
  const LegId leg = leg_of(kSlot, Direction::kForward);
  const LinkId first = link_from(testing::port_named(topology, "gpu-01:eth0"));
  HotPlaces places;
  for (int loss = 0; loss < 30; ++loss) places.add(table.legs(), leg, kStart + loss * 100ms);
  EXPECT_TRUE(places.links().empty());
  EXPECT_EQ(places.lone_losses(), 0);
  places.add(table.legs(), leg, kStart + 10s);
  EXPECT_TRUE(places.links().contains(first));
  EXPECT_EQ(places.lone_losses(), 1);
  places.on_tick({kStart - 90s, kStart + 30s});
  EXPECT_TRUE(places.links().contains(first));
  places.on_tick({kStart - 80s, kStart + 40s});
  EXPECT_TRUE(places.links().empty());
}

// The index answers from the other end what Routes answers path by path.
TEST(LegTables, ListExactlyTheLegsThatMayCrossEachComponent) {
  const Topology topology = testing::make_topology({.hosts = 6, .leaves_per_rail = 3});
  const Routes routes(topology);
  LegTable table(routes);
  uint32_t legs = 0;
  for (const PortId src : topology.nics()) {
    for (const PortId dst : topology.nics()) {
      if (topology.owner(src) == topology.owner(dst)) continue;
      const std::vector<TraceHop> hops = {far_end(src),
                                          testing::port_named(topology, "spine-1:swp1")};
      Path between_hosts(topology.owner(src));
      routes.extend(between_hosts, topology.owner(src), topology.owner(dst));
      table.set(LegId{legs}, between_hosts);
      table.set(LegId{legs++}, routes.path(src, dst));
      table.set(LegId{legs++}, routes.path(src, dst, hops));
      table.set(LegId{legs++}, between_hosts);
    }
  }
  size_t uncertain = 0;
  for (uint32_t link = 0; link < topology.link_count(); ++link) {
    for (const Component& component : components_with(topology, LinkId{link})) {
      std::vector<double> shares(legs);
      for (const Crossing& it : component.crossings(table)) shares[index(it.leg)] += it.share;
      for (uint32_t leg = 0; leg < legs; ++leg) {
        ASSERT_NEAR(shares[leg], component.share(routes, table.path(LegId{leg})), 1e-6)
            << component.name(topology) << ", leg " << leg;
        uncertain += shares[leg] > 0 && shares[leg] < 1 ? 1 : 0;
      }
    }
  }
  EXPECT_GT(uncertain, 1000U);
}

}  // namespace
}  // namespace fabricscope::analyzer
