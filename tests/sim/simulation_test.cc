#include "tests/sim/simulation.h"

#include <numeric>

#include "tests/support/cluster.h"

namespace fabricscope::sim {
namespace {

// The sums of some reports.
struct ReportSums {
  double reports = 0;
  double delivered = 0;
  std::array<double, 4> lost{};  // by fate
  std::array<double, 3> lost_by_size{};
  double retracted = 0;
  double excused = 0;
  double receipted = 0;
  double sends = 0;
  double unroutable = 0;
  double burst_probes = 0;
  double traces = 0;
  double silent_hops = 0;
  double stalls = 0;
  uint32_t longest_rtt_ns = 0;

  double probes_lost() const { return lost[wire::LostProbe::FATE_PROBE_LOST]; }
  double answers_lost() const { return lost[wire::LostProbe::FATE_ANSWER_LOST]; }
  double unanswered() const { return lost[wire::LostProbe::FATE_UNANSWERED]; }
  double all_lost() const { return probes_lost() + answers_lost() + unanswered(); }

  void add(const wire::Record& record) {
    const auto& hops = record.path().hops();
    traces += record.has_path() ? 1 : 0;
    silent_hops += static_cast<double>(std::count(hops.begin(), hops.end(), kSilentHop));
    if (!record.has_report()) return;
    const wire::Report& report = record.report().report();
    ++reports;
    stalls += report.stalls();
    delivered += std::accumulate(report.delivered().begin(), report.delivered().end(), 0.0);
    for (const uint32_t rtt : report.network_rtt_ns())
      longest_rtt_ns = std::max(longest_rtt_ns, rtt);
    for (const wire::FlowTrouble& trouble : report.troubles()) {
      retracted += trouble.retracted_size();
      excused += trouble.excused();
      for (const wire::LostProbe& probe : trouble.lost()) {
        ++lost.at(probe.fate());
        ++lost_by_size.at(probe.size_class());
      }
    }
    for (const wire::Receipt& receipt : report.receipts()) receipted += receipt.sequences_size();
    for (const wire::NicReport& nic : report.nics()) {
      sends += nic.sends();
      unroutable += nic.unroutable();
      burst_probes += nic.burst_probes();
    }
  }
};

ReportSums sums_over(Simulation& sim, Duration duration) {
  ReportSums sums;
  sim.on_record = [&](const wire::Record& record) { sums.add(record); };
  sim.run_for(duration);
  sim.on_record = nullptr;
  return sums;
}

// 64 NICs that each send 50 probes a second, with every leg traced and no analyzer.
class SimReports : public ::testing::Test {
 protected:
  explicit SimReports(const Options& options = {.noise = Noise::none()}) : sim(options) {
    sim.analyzing = false;
    sim.warm_up();
  }

  wire::Nic registered(const std::string& host) const {
    return sim.collector().registry().agents().at(host).registration().nics(0);
  }

  Simulation sim;
};

TEST(Simulation, TheSameSeedGivesTheSameLog) {
  const auto log_of = [](uint64_t seed) {
    Simulation sim({.fabric = {.nics = 16, .nics_per_host = 2},
                    .seed = seed,
                    .noise = {.loss_bursts = 500, .stalls = 500, .restarts = 200}});
    std::string log;
    sim.on_record = [&](const wire::Record& record) { record.AppendToString(&log); };
    sim.inject({.at = sim.link("leaf-0:swp5"), .loss = 0.05, .after = 20s});
    sim.run_for(40s);
    return log;
  };
  EXPECT_TRUE(log_of(1) == log_of(1));
  EXPECT_FALSE(log_of(1) == log_of(2));
}

TEST_F(SimReports, AQuietFabricDeliversItsBudget) {
  const ReportSums sums = sums_over(sim, 5min);
  EXPECT_NEAR(sums.delivered / (64 * 300), 48, 2.5);
  EXPECT_NEAR(sums.sends / sums.delivered, 2, 0.05);
  EXPECT_EQ(sums.all_lost() + sums.excused + sums.silent_hops, 0);
}

// Every probe and answer of a NIC crosses its cable, so the share of them lost can be worked out.
TEST_F(SimReports, SteadyLossComesOutAtItsRateAndInItsDirection) {
  sim.inject({.at = sim.link("gpu-01:eth0"), .loss = 0.02});
  const ReportSums sums = sums_over(sim, 10min);
  const double expected = 0.02 * sums.delivered / 64;
  EXPECT_NEAR(sums.probes_lost(), expected, 0.15 * expected);
  EXPECT_NEAR(sums.answers_lost(), expected, 0.15 * expected);
}

TEST_F(SimReports, ClumpedLossHasItsLongRunRate) {
  sim.inject({.at = sim.link("gpu-01:eth0"), .loss = 0.02, .clump = 10ms});
  const ReportSums sums = sums_over(sim, 10min);
  const double expected = 2 * 0.02 * sums.delivered / 64;
  EXPECT_NEAR(sums.all_lost(), expected, 0.2 * expected);
}

TEST(Simulation, BackgroundLossComesOutAtItsRate) {
  Noise noise = Noise::none();
  noise.background_loss = 1e-4;
  Simulation sim({.fabric = {Shape::kRailOnly, 64}, .noise = noise});
  sim.analyzing = false;
  const ReportSums sums = sums_over(sim, 20min);
  // Four links in a round trip.
  const double expected = 4 * sim.world().links.mean_background() * sums.delivered;
  EXPECT_NEAR(sums.all_lost(), expected, 0.1 * expected);
}

TEST_F(SimReports, ASmallMtuLosesOnlyTheLargestSize) {
  sim.inject({.kind = FaultKind::kSmallMtu, .at = sim.link("gpu-01:eth0")});
  const ReportSums sums = sums_over(sim, 30s);
  EXPECT_GT(sums.lost_by_size[2], 800);
  EXPECT_EQ(sums.lost_by_size[2], sums.all_lost());
}

TEST_F(SimReports, LossOfAnotherClassIsNotSeen) {
  sim.inject({.at = sim.link("gpu-01:eth0"), .traffic_class = 194});
  EXPECT_EQ(sums_over(sim, 20s).all_lost(), 0);
}

TEST_F(SimReports, LatencyShowsInTheMediansUntilItEnds) {
  sim.inject(
      {.kind = FaultKind::kLatency, .at = sim.link("leaf-0:swp9"), .delay = 50us, .lasting = 25s});
  EXPECT_NEAR(sums_over(sim, 40s).longest_rtt_ns, 57'000, 3000);
  EXPECT_LT(sums_over(sim, 20s).longest_rtt_ns, 11'000);
}

TEST_F(SimReports, RoutingHidesACableThatIsDown) {
  sim.inject({.kind = FaultKind::kDown, .at = sim.cable("leaf-0:swp9")});
  EXPECT_GT(sums_over(sim, 5s).all_lost(), 0);
  EXPECT_EQ(sums_over(sim, 30s).all_lost(), 0);
  EXPECT_THAT(sim.world().traffic.flows().crossing(LinkId{sim.link("leaf-0:swp9").id}),
              ::testing::IsEmpty());
}

TEST_F(SimReports, NicTroubleIsRegisteredAndWithdrawn) {
  sim.inject({.kind = FaultKind::kDown, .at = sim.device("leaf-0")});
  sim.run_for(1s);
  EXPECT_EQ(registered("gpu-03").trouble(), wire::Nic::TROUBLE_LINK_DOWN);
  sim.heal();
  sim.inject({.kind = FaultKind::kBadGid, .at = sim.nic("gpu-01:eth0")});
  sim.inject({.kind = FaultKind::kSmallMtu, .at = sim.nic("gpu-02:eth0")});
  sim.run_for(1s);
  EXPECT_EQ(registered("gpu-01").trouble(), wire::Nic::TROUBLE_MISCONFIGURED);
  EXPECT_EQ(registered("gpu-02").max_payload_bytes(), 1024);
  EXPECT_EQ(registered("gpu-03").problem(), "");
  sim.heal();
  sim.run_for(15s);
  EXPECT_EQ(sums_over(sim, 20s).all_lost(), 0);
}

TEST_F(SimReports, ABurstAddsItsProbes) {
  wire::ProbeRequest request;
  request.set_topology_version(sim.collector().topology_version());
  wire::Burst& burst = *request.add_bursts();
  burst.set_flow(sim.collector().plan_for("gpu-01")->probed(0).id());
  burst.set_probes(300);
  sim.request(request);
  EXPECT_EQ(sums_over(sim, 3s).burst_probes, 300);
  EXPECT_EQ(sim.world().agents.burst_peaks().sent_by_nic, 300);
}

TEST_F(SimReports, HeldReportsArriveLateAndWhole) {
  std::vector<Duration> ages;
  sim.on_record = [&](const wire::Record& record) {
    const wire::ReportRecord& it = record.report();
    if (it.report().agent() != "gpu-01") return;
    ages.emplace_back(record.at_us() - it.report().end_us() - it.clock_offset_us());
  };
  sim.hold_reports("gpu-01", 35s);
  sim.run_for(34s);
  EXPECT_THAT(ages, ::testing::IsEmpty());
  sim.run_for(2s);
  ASSERT_GE(ages.size(), 3);
  EXPECT_GT(ages.front(), 24s);
}

TEST(Simulation, SprayingSpreadsALinksLossOverEveryFlowThatMayCrossIt) {
  const auto lossy_flows = [](bool spraying) {
    Simulation sim({.noise = Noise::none(), .forwarding = {.spraying = spraying}});
    sim.analyzing = false;
    sim.run_for(5s);
    sim.inject({.at = sim.link("leaf-0:swp9"), .loss = 0.5});
    std::set<std::pair<std::string, uint32_t>> flows;
    sim.on_record = [&](const wire::Record& record) {
      const wire::Report& report = record.report().report();
      for (const wire::FlowTrouble& it : report.troubles())
        flows.emplace(report.agent(), it.index());
    };
    sim.run_for(20s);
    return flows.size();
  };
  EXPECT_GT(lossy_flows(true), 4 * lossy_flows(false));
}

TEST(Simulation, ImpossibleFaultsAndUnknownNamesAreRefused) {
  Simulation sim;
  EXPECT_THROW(sim.inject({.kind = FaultKind::kFlap, .at = sim.device("gpu-01")}),
               std::invalid_argument);
  EXPECT_THROW(sim.link("leaf-0:swp99"), std::invalid_argument);
  EXPECT_THROW(sim.kill_agent("leaf-0"), std::invalid_argument);
}

// The same event happens to the real agents of a Cluster and to the modelled ones.
class SimAgainstRealAgents : public ::testing::Test {
 protected:
  SimAgainstRealAgents() {
    sim.analyzing = false;
    cluster.run_for(20s);
    sim.run_for(20s);
    sim.on_record = [this](const wire::Record& record) { modelled.add(record); };
    read_ = cluster.log().records_size();
  }

  void run_for(Duration duration) {
    cluster.run_for(duration);
    sim.run_for(duration);
    for (; read_ < cluster.log().records_size(); ++read_) real.add(cluster.log().records(read_));
  }

  testing::Cluster cluster{{.follow_up = false}};
  Simulation sim{cluster.topology, {.noise = Noise::none()}};
  ReportSums real;
  ReportSums modelled;

 private:
  int read_;
};

#define EXPECT_ALIKE(figure, tolerance) \
  EXPECT_GT(real.figure, 0);            \
  EXPECT_NEAR(modelled.figure, real.figure, (tolerance)*real.figure)

TEST_F(SimAgainstRealAgents, UnderLoss) {
  cluster.break_link("gpu-01:eth0", 0.1);
  sim.inject({.at = sim.link("gpu-01:eth0"), .loss = 0.1});
  run_for(90s);
  EXPECT_ALIKE(delivered, 0.1);
  EXPECT_ALIKE(sends, 0.1);
  EXPECT_ALIKE(probes_lost(), 0.2);
  EXPECT_ALIKE(answers_lost(), 0.2);
  EXPECT_ALIKE(reports, 0.2);
  EXPECT_ALIKE(traces, 0.25);
}

TEST_F(SimAgainstRealAgents, InABlackHole) {
  cluster.break_link("gpu-01:eth0", 1);
  sim.inject({.at = sim.link("gpu-01:eth0")});
  run_for(30s);
  EXPECT_ALIKE(unanswered(), 0.15);
  EXPECT_ALIKE(receipted, 0.2);
  EXPECT_ALIKE(reports, 0.15);
  EXPECT_EQ(modelled.all_lost(), modelled.unanswered());
}

TEST_F(SimAgainstRealAgents, ThroughAStall) {
  cluster.freeze_agent("gpu-01", true);
  sim.stall_agent("gpu-01", 4s);
  run_for(4s);
  cluster.freeze_agent("gpu-01", false);
  run_for(12s);
  EXPECT_ALIKE(stalls, 0);
  EXPECT_ALIKE(unanswered(), 0.3);
  EXPECT_EQ(modelled.retracted, modelled.all_lost());
}

TEST_F(SimAgainstRealAgents, WithNoRoute) {
  cluster.network.refusing_nics[testing::port_named(cluster.topology, "gpu-01:eth0")] = {
      agent::SendOutcome::kUnroutable, "Network is unreachable"};
  sim.inject({.kind = FaultKind::kNoRoute, .at = sim.nic("gpu-01:eth0")});
  run_for(20s);
  EXPECT_ALIKE(unroutable, 0.15);
  EXPECT_ALIKE(excused, 0.15);
  EXPECT_ALIKE(unanswered(), 0.15);
}

#undef EXPECT_ALIKE

}  // namespace
}  // namespace fabricscope::sim
