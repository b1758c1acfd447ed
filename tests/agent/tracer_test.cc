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

}  // namespace
}  // namespace fabricscope::agent
