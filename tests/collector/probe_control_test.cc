#include "collector/fleet/probe_control.h"

#include "agent/probe/packet.h"
#include "tests/support/cluster.h"

namespace fabricscope::collector {
namespace {
namespace probe_control {

using testing::Cluster;
using ::testing::ElementsAre;
using testing::error_of;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::kStart;

stored::ProbeControl at_rest() {
  stored::ProbeControl control;
  control.mutable_key()->set_secret("0123456789abcdef");
  return control;
}

bool understands(const stored::ProbeControl& reader, const stored::ProbeControl& writer) {
  const auto codec_of = [](const stored::ProbeControl& control) {
    wire::Plan plan;
    PlanControl(control).complete("gpu-01", plan);
    agent::PacketCodec codec(plan.key());
    codec.set_keys(plan);
    return codec;
  };
  const IpAddress to = IpAddress::parse("10.0.0.1").value_or(IpAddress());
  const auto header = codec_of(writer).encode({}, to);
  return codec_of(reader).decode(header, header.size(), to).has_value();
}

TEST(KeyRotation, AgentsOneStepApartUnderstandEachOtherAndTheOldKeyEnds) {
  std::vector steps(2, at_rest());
  ASSERT_TRUE(begin_key_rotation(kStart, steps.back()));
  for (const Duration later : {30s, 60s}) {
    steps.push_back(steps.back());
    EXPECT_FALSE(advance_control(kStart + later - 1s, kStart, steps.back()));
    ASSERT_TRUE(advance_control(kStart + later, kStart, steps.back()));
  }
  for (size_t at = 1; at < steps.size(); ++at) {
    EXPECT_TRUE(understands(steps[at], steps[at - 1])) << at;
    EXPECT_TRUE(understands(steps[at - 1], steps[at])) << at;
  }
  EXPECT_FALSE(understands(steps.back(), steps.front()));
  EXPECT_FALSE(advance_control(kStart + 1h, kStart, steps.back()));
}

TEST(KeyRotation, TimeInWhichTheCollectorWasDownDoesNotCount) {
  auto control = at_rest();
  ASSERT_TRUE(begin_key_rotation(kStart, control));
  EXPECT_FALSE(advance_control(kStart + 1h + 29s, kStart + 1h, control));
  EXPECT_TRUE(advance_control(kStart + 1h + 30s, kStart + 1h, control));
  EXPECT_THAT(error_of(begin_key_rotation(kStart + 1h + 31s, control)), HasSubstr("being retired"));
}

TEST(PausedProbes, TheLatestWordOnAHostStands) {
  auto control = at_rest();
  api::FleetOrder briefly;
  briefly.set_seconds(60);
  pause_probes(kStart, {}, {"gpu-01", "gpu-02"}, control);
  pause_probes(kStart, briefly, {"gpu-02"}, control);
  EXPECT_FALSE(advance_control(kStart + 59s, kStart, control));
  EXPECT_TRUE(advance_control(kStart + 60s, kStart, control));
  EXPECT_TRUE(PlanControl(control).is_paused("gpu-01"));
  EXPECT_FALSE(PlanControl(control).is_paused("gpu-02"));

  pause_probes(kStart, {}, {}, control);
  EXPECT_TRUE(PlanControl(control).is_paused("gpu-02"));
  EXPECT_THAT(error_of(resume_probes({"gpu-01"}, control)), HasSubstr("resume them all"));
  ASSERT_TRUE(resume_probes({}, control));
  EXPECT_FALSE(PlanControl(control).is_paused("gpu-01"));
}

TEST(KeyRotation, AnAgentThatMissesItAllGetsNoLinkBlamed) {
  Cluster cluster;
  cluster.run_for(60s);
  auto control = at_rest();
  cluster.cut_off_agent("gpu-02", true);
  ASSERT_TRUE(begin_key_rotation(cluster.now(), control));
  for (int step = 0; step < 4; ++step) {
    cluster.set_control(control);
    cluster.run_for(30s);
    advance_control(cluster.now(), kStart, control);
  }
  cluster.cut_off_agent("gpu-02", false);
  cluster.run_for(90s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("agent_silent gpu-02"));
}

TEST(PausedProbes, APausedHostIsNeitherSilentNorAtFault) {
  Cluster cluster;
  cluster.run_for(60s);
  auto control = at_rest();
  pause_probes(cluster.now(), {}, {"gpu-02"}, control);
  cluster.set_control(control);
  cluster.run_for(90s);
  cluster.set_control(at_rest());
  cluster.run_for(60s);
  EXPECT_THAT(cluster.verdicts(), IsEmpty());
}

}  // namespace probe_control
}  // namespace
}  // namespace fabricscope::collector
