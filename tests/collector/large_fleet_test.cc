#include "collector/collector.h"
#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::collector {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using testing::must;

TEST(PlanQueues, ServeThePressingFirstAndEachHostOnce) {
  const auto hosts = [](std::initializer_list<uint32_t> ids) {
    std::vector<DeviceId> made;
    for (const uint32_t id : ids) made.push_back(DeviceId{id});
    return made;
  };
  PlanQueue queue(8);
  queue.add(hosts({5, 1, 2, 3}), PlanQueue::Need::kRoutine);
  queue.add(hosts({3, 7}), PlanQueue::Need::kPressing);
  queue.add(hosts({7, 5}), PlanQueue::Need::kRoutine);
  EXPECT_TRUE(queue.remove(DeviceId{2}));
  EXPECT_FALSE(queue.remove(DeviceId{2}));
  EXPECT_EQ(queue.take(3), hosts({3, 5, 7}));
  EXPECT_EQ(queue.take(3), hosts({1}));
  EXPECT_THAT(queue.take(3), IsEmpty());
}

// More hosts than get a plan in one tick, with one NIC each. All have just been given flows.
class LargeFleet : public ::testing::Test {
 protected:
  static constexpr int kHosts = 1200;

  LargeFleet() {
    enrol_all();
    while (collector.planner().flows().size() == 0) tick();
  }

  static std::string name_of(int host) { return fmt::format("gpu-{:02}", host); }

  void enrol_all() {
    for (int host = 1; host <= kHosts; ++host) {
      wire::Registration made;
      made.set_agent(name_of(host));
      made.set_epoch(10);
      wire::Nic& nic = *made.add_nics();
      nic.set_port("eth0");
      nic.set_transport(wire::TRANSPORT_UDP);
      nic.mutable_endpoint()->set_address(IpAddress::parse("198.18.9.9")->bytes());
      nic.mutable_source_ports()->set_first(61000);
      nic.mutable_source_ports()->set_last(65535);
      must(collector.enrol(now, made));
    }
  }

  // Returns how many plans it has logged.
  size_t tick() {
    collector.tick(now += 1s);
    const std::vector<wire::Record> records = collector.take_records();
    for (const wire::Record& it : records) reader.restore(it);
    return std::ranges::count_if(records, &wire::Record::has_plan);
  }

  void settle() {
    while (tick() > 0) {
    }
  }

  const Planned& unlogged_flow() const {
    const auto flows = collector.planner().flows().list();
    return **std::ranges::find_if(flows, [](const Planned* it) { return !it->logged; });
  }

  void report_first_hop(const Flow& flow, Direction direction) {
    const Topology& topology = collector.topology();
    const PortId from = flow.leg(direction).from;
    wire::ReportBatch batch;
    batch.set_sent_at_us(to_micros(now));
    wire::Report& report = *batch.add_reports();
    report.set_agent(topology.device(topology.owner(from)).name);
    report.set_end_us(to_micros(now));
    wire::Trace& trace = *report.add_traces();
    trace.set_flow(number(flow.id));
    trace.set_reverse(direction == Direction::kReverse);
    trace.add_hops(topology.port(far_end(from)).address.value_or(IpAddress()).bytes());
    collector.ingest(now, batch);
  }

  static Collector make_collector() {
    return {testing::make_topology({.hosts = kHosts, .rails = 1, .leaves_per_rail = 25}),
            ProbeOptions(), wire::ProbeKey(), 1};
  }

  static Collector& with_its_topology_stated(Collector& it) {
    wire::Record record;
    record.mutable_topology()->set_version(it.topology_version());
    it.restore(record);
    return it;
  }

  Time now = testing::kStart;
  Collector collector = make_collector();
  Collector other = make_collector();
  Collector& reader = with_its_topology_stated(other);  // knows only what has been logged
};

TEST_F(LargeFleet, GetsItsPlansOverSeveralTicks) {
  EXPECT_LT(reader.planner().flows().size(), collector.planner().flows().size());
  EXPECT_EQ(tick(), Collector::kMostPlansATick);
  settle();
  EXPECT_EQ(reader.planner().flows().size(), kHosts * 16U);
  for (int host = 1; host <= kHosts; ++host)
    ASSERT_EQ(collector.plan_for(name_of(host))->probed_size(), 16) << host;
}

TEST_F(LargeFleet, WhatTheAnalyzerAsksForGoesBeforeRoutinePlans) {
  settle();
  // A rotation, in which every plan changes. No trace has come, so the planner must tire of them.
  while (tick() == 0) enrol_all();
  ASSERT_GT(collector.plans_owed().waiting(PlanQueue::Need::kRoutine), Collector::kMostPlansATick);
  wire::ProbeRequest request;
  wire::ProbeRequest::Pin& pin = *request.add_pins();
  pin.set_src(number(testing::port_named(collector.topology(), name_of(kHosts) + ":eth0")));
  pin.set_dst(number(testing::port_named(collector.topology(), "gpu-01:eth0")));
  pin.set_seconds(60);
  collector.request(now, request);
  const uint64_t before = collector.plans().version(name_of(kHosts));
  tick();
  EXPECT_GT(collector.plans().version(name_of(kHosts)), before);
  EXPECT_GT(collector.plans_owed().waiting(PlanQueue::Need::kRoutine), 0U);
}

TEST_F(LargeFleet, APathThatCameBeforeItsFlowsPlanIsLoggedAgainAfterIt) {
  const Flow& flow = unlogged_flow().flow;
  report_first_hop(flow, Direction::kReverse);
  ASSERT_TRUE(flow.leg(Direction::kReverse).is_traced());
  settle();
  EXPECT_EQ(reader.planner().find(flow.id)->leg(Direction::kReverse).traced(),
            flow.leg(Direction::kReverse).traced());
}

TEST_F(LargeFleet, ARestatementHasThePlansThatWereOwed) {
  for (const wire::Record& it : collector.restate(now)) reader.restore(it);
  EXPECT_EQ(reader.planner().flows().size(), kHosts * 16U);
  EXPECT_EQ(tick(), 0U);
}

TEST_F(LargeFleet, NewKeysAreNotToldUntilTheLastPlanHasThem) {
  settle();
  stored::ProbeControl control;
  control.mutable_coming()->set_id(1);
  collector.set_control(now, control);
  tick();
  EXPECT_FALSE(collector.has_told_keys());
  settle();
  EXPECT_TRUE(collector.has_told_keys());
  EXPECT_EQ(collector.plan_for(name_of(kHosts))->other_keys_size(), 1);
}

TEST_F(LargeFleet, APlanThatWasDeliveredIsWrittenAnewForAnAgentThatHasLostIt) {
  settle();
  const uint64_t version = collector.plans().version("gpu-01");
  EXPECT_TRUE(collector.offer_plan(now, "gpu-01", 0));
  EXPECT_FALSE(collector.offer_plan(now, "gpu-01", version));
  EXPECT_FALSE(collector.plans().can_give("gpu-01"));
  collector.take_news();

  EXPECT_FALSE(collector.offer_plan(now, "gpu-01", 0));
  tick();
  EXPECT_THAT(collector.take_news(), ElementsAre("gpu-01"));
  wire::Plan plan;
  ASSERT_TRUE(plan.ParseFromString(collector.offer_plan(now, "gpu-01", 0).value_or("")));
  EXPECT_EQ(plan.probed_size(), 16);
}

TEST_F(LargeFleet, SilenceCountsOnlyWhileTheCollectorKeepsUp) {
  // Enough are heard that it does not think itself cut off.
  const auto hear_half = [&] {
    for (int host = 1; host <= kHosts / 2; ++host) {
      const auto& agent = collector.registry().agents().at(name_of(host));
      must(collector.enrol(now, agent.registration()));
    }
  };
  const auto run = [&](bool is_overloaded) {
    for (int second = 0; second < 70; ++second) {
      if (second % 10 == 0) hear_half();
      if (is_overloaded) collector.on_overload();
      tick();
    }
    return collector.planner().pool().size();
  };
  EXPECT_EQ(run(true), size_t{kHosts});
  EXPECT_EQ(run(false), size_t{kHosts / 2});
}

}  // namespace
}  // namespace fabricscope::collector
