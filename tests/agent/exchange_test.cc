// A prober and a responder, with each packet's fate chosen by hand.
#include "agent/probe/flow_prober.h"
#include "agent/probe/responder.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr auto kProbeLost = wire::LostProbe::FATE_PROBE_LOST;
constexpr auto kAnswerLost = wire::LostProbe::FATE_ANSWER_LOST;
constexpr auto kUnanswered = wire::LostProbe::FATE_UNANSWERED;

class Exchange : public ::testing::Test {
 protected:
  Packet probe() {
    now += 300ms;
    prober.settle(now, listening_since);
    const FlowProber::Probe next = prober.start_probe(now);
    return {.flow = FlowId{1},
            .sequence = next.sequence,
            .sender = {.epoch = 9},
            .unheard = next.unheard};
  }
  Packet answer(const Packet& probe) { return responder.on_probe(now, probe, {}, true).value(); }

  // One character a probe: '.' is answered, '>' is lost on the way out, '<' on the way back.
  void play(std::string_view fates) {
    for (const char fate : fates) {
      const Packet sent = probe();
      if (fate == '>') continue;
      const Packet reply = answer(sent);
      if (fate == '.') prober.on_answer(now, reply, {});
    }
  }

  std::vector<std::pair<uint32_t, wire::LostProbe::Fate>> losses() {
    results = prober.take_results();
    std::vector<std::pair<uint32_t, wire::LostProbe::Fate>> fates;
    for (const FlowResults::Lost& lost : results.lost) fates.emplace_back(lost.sequence, lost.fate);
    return fates;
  }

  Time now = testing::kStart;
  Time listening_since = testing::kStart;
  FlowProber prober{500ms, 2};
  Responder responder{100};
  FlowResults results;
};

TEST_F(Exchange, LossHasADirection) {
  play(".>.<.><...");
  EXPECT_THAT(losses(), ElementsAre(Pair(2, kProbeLost), Pair(4, kAnswerLost), Pair(6, kProbeLost),
                                    Pair(7, kAnswerLost)));
  EXPECT_THAT(results.delivered, ElementsAre(2, 4));
}

TEST_F(Exchange, ADarkFlowIsLeftToTheRespondersReceipt) {
  play(".<><<<<");
  EXPECT_THAT(losses(), ElementsAre(Pair(2, kUnanswered), Pair(3, kUnanswered),
                                    Pair(4, kUnanswered), Pair(5, kUnanswered)));
  wire::Report report;
  responder.report(now, report);
  EXPECT_THAT(report.receipts(0).sequences(), ElementsAre(1, 2, 4, 5, 6, 7));
}

TEST_F(Exchange, AHealthyFlowNeedsNoReceipt) {
  play("..>...");
  EXPECT_FALSE(responder.has_receipts());
}

TEST_F(Exchange, TroubleOnEitherHostExcusesTheLoss) {
  play(".>");
  responder.on_overrun();
  play("..>");
  responder = Responder(200);
  play("..<");
  responder.on_not_sent(FlowId{1});
  play("..<");
  listening_since = now + 1ms;
  play("...");
  EXPECT_THAT(losses(), IsEmpty());
  EXPECT_EQ(results.excused, 4U);
}

TEST_F(Exchange, ALateAnswerRetractsItsLoss) {
  play(".");
  const Packet slow = answer(probe());
  play("...");
  EXPECT_THAT(losses(), ElementsAre(Pair(2, kAnswerLost)));
  EXPECT_TRUE(prober.on_answer(now, slow, {}));
  EXPECT_THAT(losses(), IsEmpty());
  EXPECT_THAT(results.retracted, ElementsAre(2));
  EXPECT_EQ(results.late, 1U);
}

TEST_F(Exchange, ReorderingIsNotLoss) {
  play(".");
  const Packet overtaken = probe();
  play(".");
  EXPECT_TRUE(prober.on_answer(now, answer(overtaken), {}));
  play("...");
  EXPECT_THAT(losses(), IsEmpty());
}

TEST_F(Exchange, ReplaysAreRefusedAtBothEnds) {
  Packet first = probe();
  const Packet reply = answer(first);
  EXPECT_TRUE(prober.on_answer(now, reply, {}));
  EXPECT_FALSE(prober.on_answer(now, reply, {}));
  EXPECT_FALSE(responder.on_probe(now, first, {}, true));
  play(std::string(100, '.'));
  EXPECT_FALSE(prober.on_answer(now, reply, {}));
  EXPECT_FALSE(responder.on_probe(now, first, {}, true));

  first.sender.epoch = 10;
  EXPECT_TRUE(responder.on_probe(now, first, {}, true)) << "a restarted prober counts from 1 again";
  EXPECT_FALSE(responder.on_probe(now, probe(), {}, true)) << "and the old one's packets are void";
}

TEST_F(Exchange, TheRoundTripLeavesOutBothHosts) {
  // The prober's clock reads 1,000 at the wire; the responder's is a second ahead.
  const Packet first = probe();
  prober.on_sent(1, {.wire_ns = 1'000, .host_ns = 500});
  const Packet reply = responder.on_probe(now, first, {.wire_ns = 1'000'004'000}, true).value();
  responder.on_sent(FlowId{1}, 1, {.wire_ns = 1'000'094'000});
  prober.on_answer(now, reply, {.wire_ns = 98'000, .host_ns = 99'500});
  EXPECT_THAT(prober.take_results().network_rtt_ns, IsEmpty())
      << "the turnaround rides on the next answer";
  play(".");
  results = prober.take_results();
  EXPECT_THAT(results.network_rtt_ns, ElementsAre(7'000));
  EXPECT_THAT(results.host_delay_ns, ElementsAre(92'000));
}

}  // namespace
}  // namespace fabricscope::agent
