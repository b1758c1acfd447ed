// Polarization that only counters show, since no switch answers a trace.
#include <gmock/gmock.h>

#include "tests/sim/polarization.h"

namespace fabricscope::sim {
namespace {

// Two pods of eight leaves and eight spines, with few probes.
class LoadedHashes : public ::testing::Test {
 protected:
  // Each NIC sends so many flows to the other pod, and the counters show where the hashes put them.
  void load(uint32_t flows_per_nic, Duration duration) {
    const Topology& topology = sim.topology();
    const std::vector<PortId>& nics = topology.nics();
    std::vector<double> loads(topology.link_count());
    for (size_t at = 0; at < nics.size(); ++at) {
      for (uint32_t flow = 0; flow < flows_per_nic; ++flow) {
        for (const LinkId link :
             sim.route(nics[at], nics[(at + nics.size() / 2) % nics.size()], 50000 + flow))
          loads[index(link)] += 0.05 / flows_per_nic;
      }
    }
    for (uint32_t link = 0; link < loads.size(); ++link)
      sim.counters().set_load(LinkId{link}, loads[link]);
    sim.run_for(duration);
  }
  std::set<std::string> first_pod() const {
    return pod_of(sim.topology(), DeviceId{sim.device("leaf-0").id});
  }

  Simulation sim{
      {.fabric = {.shape = Shape::kThreeTier, .nics = 128, .nics_per_host = 8, .radix = 16},
       .noise = Noise::none(),
       .forwarding = {.replies = {.silent = 1}},
       .probes = {.rate_per_nic = 2, .flows_per_nic = 1},
       .counters = CounterOptions()}};
};

TEST_F(LoadedHashes, NameThePodThatSharesASeedUntilItsLoadSpreads) {
  set_hashes(sim, first_pod(), {.seed = 7});
  load(4, 70s);
  ASSERT_EQ(polarizations(sim).size(), 1U);
  EXPECT_EQ(suspect_names(polarizations(sim)[0]), first_pod());
  EXPECT_THAT(polarizations(sim)[0].summary(), ::testing::HasSubstr("56 links unused"));
  EXPECT_EQ(polarizations(sim)[0].evidence(0).type(), "counters");

  set_hashes(sim, first_pod(), {.seed = 7}, true);
  load(4, 70s);
  EXPECT_EQ(polarizations(sim).at(0).state(), "resolved");
}

TEST_F(LoadedHashes, AreNotFewFlowsOrDrainedCores) {
  load(1, 50s);
  for (int core = 0; core < 64; core += 2) {
    const auto device = sim.topology().find_device(fmt::format("core-{}", core));
    if (!device) continue;
    for (const PortId port : sim.topology().device(*device).ports)
      sim.drain(Place::cable(link_from(port)));
  }
  load(4, 170s);
  EXPECT_THAT(polarizations(sim), ::testing::IsEmpty());
}

}  // namespace
}  // namespace fabricscope::sim
