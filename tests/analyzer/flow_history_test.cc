#include "analyzer/evidence/flow_history.h"

#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using testing::kStart;

class History : public ::testing::Test {
 protected:
  // Sent 10 s in, and reported unanswered 2 s later.
  void add_unanswered(uint32_t sequence) {
    flow.add(FlowHistory::Loss{kStart + 10s, sequence, 0, std::nullopt, 1, 42, kStart + 12s});
  }

  void receive(uint32_t sequence, bool answers_failed) {
    wire::Receipt receipt;
    receipt.set_prober_epoch(1);
    receipt.add_sequences(sequence);
    receipt.set_answers_failed(answers_failed);
    flow.add_receipt(kStart + 12s, receipt);
  }

  void trace(Time at, const std::vector<std::string>& ports) {
    wire::PathRecord path;
    for (const std::string& port : ports)
      path.add_hops(static_cast<int32_t>(number(testing::port_named(topology, port))));
    flow.set_path(at, path, topology, routes);
  }

  std::pair<double, double> counts(Direction direction) const {
    const Tally tally = flow.tally(direction, {kStart, kStart + 60s});
    return {tally.sent, tally.lost};
  }

  Topology topology = testing::make_topology();
  Routes routes{topology};
  FlowHistory flow{Flow::between(FlowId{1}, testing::port_named(topology, "gpu-01:eth0"),
                                 testing::port_named(topology, "gpu-03:eth0"), 1, 2),
                   {0}};
};

TEST_F(History, AnUnansweredProbeCountsOnlyOnceTheResponderVouches) {
  add_unanswered(1);
  flow.judge_unanswered({{{kStart, kStart + 12s}, 42},        // ends before a receipt could come
                         {{kStart + 10s, kStart + 20s}, 42},  // begins too late
                         {{kStart, kStart + 20s}, 43}});      // is another endpoint
  EXPECT_EQ(counts(Direction::kForward), std::pair(0.0, 0.0));
  flow.judge_unanswered({{{kStart, kStart + 20s}, 42}});
  EXPECT_EQ(counts(Direction::kForward), std::pair(1.0, 1.0));
  EXPECT_EQ(counts(Direction::kReverse), std::pair(0.0, 0.0));
  flow.retract(1, 1);
  EXPECT_EQ(counts(Direction::kForward), std::pair(0.0, 0.0));
}

TEST_F(History, AReceiptMovesTheLossToTheWayBackUnlessTheAnswerNeverLeft) {
  add_unanswered(1);
  add_unanswered(2);
  receive(1, false);
  receive(2, true);
  flow.judge_unanswered({{{kStart, kStart + 20s}, 42}});
  EXPECT_EQ(counts(Direction::kForward), std::pair(1.0, 0.0));
  EXPECT_EQ(counts(Direction::kReverse), std::pair(1.0, 1.0));
}

TEST_F(History, DeliveriesAreNotSpreadIntoTheDark) {
  flow.add(FlowHistory::Delivery{{kStart + 2s, kStart + 12s}, {40}});
  EXPECT_DOUBLE_EQ(flow.delivered({kStart + 10s, kStart + 20s}), 8);
  add_unanswered(1);
  EXPECT_DOUBLE_EQ(flow.delivered({kStart + 10s, kStart + 20s}), 0);
  EXPECT_DOUBLE_EQ(flow.delivered({kStart, kStart + 20s}), 40);
}

TEST_F(History, ANewPathDoesNotInheritTheOldOnesProbes) {
  flow.add(FlowHistory::Delivery{{kStart, kStart + 10s}, {30}});
  trace(kStart + 11s, {"leaf-0:swp1"});
  trace(kStart + 12s, {"leaf-0:swp1", "spine-0:swp1", "leaf-1:swp49"});
  EXPECT_EQ(counts(Direction::kForward).first, 30);
  trace(kStart + 13s, {"leaf-0:swp1", "spine-0:swp2", "leaf-1:swp49"});
  EXPECT_EQ(counts(Direction::kForward).first, 0);
  EXPECT_EQ(counts(Direction::kReverse).first, 30);

  flow.unpin(Direction::kForward);
  trace(kStart + 14s, {"leaf-0:swp1", "spine-0:swp2", "leaf-1:swp49"});
  EXPECT_FALSE(flow.paths(Direction::kForward, routes).exact());
}

}  // namespace
}  // namespace fabricscope::analyzer
