#include "agent/probe/tracer.h"

#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;

class Tracing : public ::testing::Test {
 protected:
  Tracing() { tracer.set_targets(now, {{FlowId{1}, {true, peer, 61000, 3}}}, 50ms); }

  // Hop N answers from 198.18.1.N unless it is `silent`. Returns the hop limits that were sent.
  std::vector<int> run_for(Duration duration, int silent = 0) {
    std::vector<int> limits;
    for (const Time end = now + duration; now < end; now += 10ms) {
      const auto step = tracer.next_step(now);
      if (!step) continue;
      limits.push_back(step->hop_limit);
      if (step->hop_limit != silent) tracer.on_hop(now, {hop(step->hop_limit), 61000, peer, {}});
    }
    return limits;
  }

  // The hops of what is reported, as "3" or "3 whole"; empty if nothing is.
  std::string reported() {
    report.Clear();
    tracer.report(report);
    if (report.traces().empty()) return "";
    return fmt::format("{}{}", report.traces(0).hops_size(),
                       report.traces(0).whole() ? " whole" : "");
  }

  void measure(uint8_t routers) { tracer.on_length(now, FlowId{1}, routers); }

  void make_scout(uint16_t source_port) {
    tracer.set_targets(
        now, {{FlowId{1}, {.peer = peer, .source_port = source_port, .scout = true}}}, 900ms);
  }

  static IpAddress hop(int position) {
    return *IpAddress::parse(fmt::format("198.18.1.{}", position));
  }

  Time now = testing::kStart;
  IpAddress peer = *IpAddress::parse("198.18.0.9");
  Tracer tracer{1};
  wire::Report report;
};

TEST_F(Tracing, StopsShortOfThePeerAndKeepsItsPace) {
  EXPECT_THAT(run_for(60ms), ElementsAre(1, 2));
  EXPECT_THAT(run_for(1min), ElementsAre(3));
  EXPECT_TRUE(tracer.has_news());
  tracer.report(report);
  EXPECT_TRUE(report.traces(0).reverse());
  EXPECT_THAT(report.traces(0).hops(), ElementsAre(hop(1).bytes(), hop(2).bytes(), hop(3).bytes()));
}

TEST_F(Tracing, GoesPastASilentHopAndTriesAgainLater) {
  EXPECT_THAT(run_for(3s, 2), ElementsAre(1, 2, 2, 2, 3));
  tracer.report(report);
  EXPECT_THAT(report.traces(0).hops(), ElementsAre(hop(1).bytes(), "", hop(3).bytes()));
  EXPECT_THAT(run_for(5s), ElementsAre(1, 2, 3));
}

TEST_F(Tracing, LossBringsTheNextTraceForwardWithinLimits) {
  run_for(1s);
  tracer.report(report);
  tracer.retrace(now, FlowId{1});
  EXPECT_THAT(run_for(10s), ElementsAre());
  EXPECT_THAT(run_for(10s), ElementsAre(1, 2, 3));
  EXPECT_FALSE(tracer.has_news()) << "the path is the same";
}

TEST_F(Tracing, AtASlowPaceOnlyAChangeOrARequestIsUrgent) {
  Tracer::Target target{true, peer, 61000, 3};
  tracer.set_targets(now, {{FlowId{1}, target}}, 400ms);
  run_for(2s);
  EXPECT_FALSE(tracer.has_news());
  tracer.report(report);
  EXPECT_EQ(report.traces_size(), 1);

  ++target.serial;
  tracer.set_targets(now, {{FlowId{1}, target}}, 400ms);
  run_for(2s);
  EXPECT_TRUE(tracer.has_news());
  tracer.report(report);

  tracer.retrace(now, FlowId{1});
  run_for(20s, 2);
  EXPECT_TRUE(tracer.has_news());
}

TEST_F(Tracing, ARequestGoesBeforeLegsThatHaveWaitedLonger) {
  std::map<FlowId, Tracer::Target> targets = {{FlowId{1}, {true, peer, 61000, 3}},
                                              {FlowId{2}, {true, peer, 61001, 3}}};
  tracer.set_targets(now, targets, 50ms);
  ++targets[FlowId{2}].serial;
  tracer.set_targets(now + 1s, targets, 50ms);
  EXPECT_EQ(tracer.next_step(now + 1s).value().flow, FlowId{2});
}

TEST_F(Tracing, IgnoresRepliesAboutOtherPackets) {
  const uint32_t awaited = tracer.next_step(now).value().sequence;
  const Header stale = PacketCodec(wire::ProbeKey()).encode({.sequence = awaited + 1}, peer);
  tracer.on_hop(now, {hop(7), 61000, peer, stale});
  tracer.on_hop(now, {hop(7), 61001, peer, {}});
  tracer.on_hop(now, {hop(7), 61000, hop(9), {}});
  EXPECT_THAT(run_for(1s), ElementsAre(1, 2, 3));
}

TEST_F(Tracing, AMeasuredLengthOverridesThePlansAndOutlastsARequest) {
  measure(5);
  EXPECT_THAT(run_for(1s), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_EQ(reported(), "5 whole");
  tracer.set_targets(now, {{FlowId{1}, {true, peer, 61000, 3, 1}}}, 50ms);
  EXPECT_THAT(run_for(1s), ElementsAre(1, 2, 3, 4, 5));
}

TEST_F(Tracing, ALengthThatComesHalfWayEndsTheTrace) {
  EXPECT_THAT(run_for(60ms), ElementsAre(1, 2));
  measure(1);
  EXPECT_THAT(run_for(1s), ElementsAre());
  EXPECT_EQ(reported(), "1 whole");
}

TEST_F(Tracing, ALateLengthConfirmsATraceOrRepeatsIt) {
  run_for(1s);
  EXPECT_EQ(reported(), "3");
  measure(3);
  EXPECT_THAT(run_for(1s), ElementsAre());
  EXPECT_FALSE(tracer.has_news());
  EXPECT_EQ(reported(), "3 whole");
  measure(3);
  EXPECT_EQ(reported(), "");

  measure(5);
  EXPECT_THAT(run_for(1s), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_TRUE(tracer.has_news());
  EXPECT_EQ(reported(), "5 whole");
}

TEST_F(Tracing, ALengthThatFlapsCostsATraceEveryFifteenSeconds) {
  std::ptrdiff_t traces = 0;
  for (int flap = 0; flap < 2000; ++flap) {
    measure(flap % 2 == 0 ? 3 : 5);
    const std::vector<int> limits = run_for(30ms);
    traces += std::count(limits.begin(), limits.end(), 1);
  }
  EXPECT_LE(traces, 5);
  measure(4);
  run_for(16s);
  EXPECT_EQ(reported(), "4 whole");
}

TEST_F(Tracing, WithNoRouterOnTheWayNothingIsSent) {
  measure(0);
  EXPECT_THAT(run_for(1s), ElementsAre());
  EXPECT_EQ(reported(), "0 whole");
}

TEST_F(Tracing, AScoutWaitsForItsLengthAndIsNewsAtAnyPace) {
  make_scout(61000);
  tracer.retrace(now, FlowId{1});
  EXPECT_THAT(run_for(30s), ElementsAre());
  EXPECT_EQ(reported(), "");
  measure(3);
  EXPECT_THAT(run_for(3s), ElementsAre(1, 2, 3));
  EXPECT_TRUE(tracer.has_news());
  measure(3);
  EXPECT_EQ(reported(), "3 whole");
}

TEST_F(Tracing, ATraceTowardsAPeerThatHasGoneIsNotWholeEvenWhenItReturns) {
  measure(3);
  run_for(20s);
  EXPECT_EQ(reported(), "3 whole");
  tracer.retrace(now, FlowId{1});
  EXPECT_THAT(run_for(10s), ElementsAre(1, 2, 3));
  EXPECT_EQ(reported(), "3");
  measure(3);
  EXPECT_EQ(reported(), "");
}

TEST_F(Tracing, AScoutWithNoSourcePortReportsItsLengthOnce) {
  make_scout(0);
  measure(2);
  EXPECT_THAT(run_for(1s), ElementsAre());
  EXPECT_TRUE(tracer.has_news());
  EXPECT_EQ(reported(), "2 whole");
  EXPECT_THAT(report.traces(0).hops(), ElementsAre("", ""));
  now += 1h;
  EXPECT_THAT(run_for(1s), ElementsAre());
  EXPECT_EQ(reported(), "");
}

}  // namespace
}  // namespace fabricscope::agent
