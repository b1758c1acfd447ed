#pragma once

#include <gmock/gmock.h>

#include "analyzer/api/status.h"
#include "tests/sim/simulation.h"

namespace fabricscope::sim {

// A simulated fabric whose counters are read, and have been for long enough to have baselines.
class CountedFabric : public ::testing::Test {
 protected:
  static constexpr Fabric kTwoTiers{Shape::kTwoTier, 32, 1, 4};

  explicit CountedFabric(Topology topology = build(kTwoTiers), const CounterOptions& counters = {})
      : sim(std::move(topology), {.counters = counters}) {
    sim.run_for(150s);
  }

  PortModel& port(const std::string& name) { return sim.counters().port(sim.port_named(name)); }
  // These take the port at which the link starts.
  LinkId link(const std::string& from) const { return link_from(sim.port_named(from)); }
  PortModel& far_port(const std::string& from) { return sim.counters().port(to_port(link(from))); }
  std::string far_name(const std::string& from) const {
    return sim.topology().port_name(to_port(link(from)));
  }
  std::string on_link(const std::string& kind, const std::string& from) const {
    return kind + " " + sim.name(sim.link(from));
  }
  std::string on_cable(const std::string& kind, const std::string& from) const {
    return kind + " " + sim.name(sim.cable(from));
  }
  // So many a second, for this share of the link's packets.
  double share_of(const std::string& from, double ratio) {
    return ratio * sim.counters().packets_per_second(link(from));
  }

  // The link's own wire damages this share of its frames.
  void damage(const std::string& from, double ratio) {
    far_port(from).per_second[Metric::RX_CRC_ERRORS] =
        far_port(from).per_second[Metric::FEC_UNCORRECTABLE_BLOCKS] = share_of(from, ratio);
  }
  void set_speed(const std::string& from, double gbps) {
    sim.counters().set_load(link(from), 0.1);
    sim.counters().set_load(opposite(link(from)), 0.1);
    port(from).levels[Metric::SPEED_GBPS] = far_port(from).levels[Metric::SPEED_GBPS] = gbps;
  }

  api::Incident incident() const { return sim.all().at(0); }
  std::string told() const { return incident().DebugString(); }
  api::Status status() const {
    return analyzer::describe_status(sim.engine().evidence(), sim.open(), std::nullopt);
  }

  void expect_only(const std::string& verdict, Duration after) {
    sim.run_for(after);
    ASSERT_THAT(sim.verdicts(), ::testing::ElementsAre(verdict));
    EXPECT_EQ(incident().state(), "open") << told();
  }
  void expect_quiet(Duration during = 4min) {
    sim.run_for(during);
    EXPECT_THAT(sim.verdicts(), ::testing::IsEmpty());
  }
  // And stays so, as the one incident that there has been.
  void expect_resolved(Duration within) {
    EXPECT_LT(sim.run_until_resolved(within), within) << told();
    sim.run_for(2min);
    EXPECT_THAT(sim.verdicts(), ::testing::SizeIs(1));
    EXPECT_THAT(sim.open(), ::testing::IsEmpty());
  }

  Simulation sim;
  const std::string uplink = "leaf-0:swp9";  // of the two tiers
};

}  // namespace fabricscope::sim
