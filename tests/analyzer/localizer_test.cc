#include "analyzer/localize/localizer.h"

#include <deque>
#include <random>

#include "analyzer/localize/episode.h"
#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using ::testing::IsEmpty;
using testing::kStart;
using ::testing::UnorderedElementsAreArray;

// 32 NICs with 32 legs each on random shortest paths, and a loss ratio for every link.
class Localizing : public ::testing::Test {
 protected:
  Localizing() {
    for (const PortId src : topology.nics()) {
      for (int legs = 0; legs < 32;) {
        const PortId dst = topology.nics()[random() % topology.nics().size()];
        if (topology.owner(dst) == topology.owner(src)) continue;
        paths.push_back(random_path(src, dst));
        ++legs;
      }
    }
  }

  PathSet random_path(PortId src, PortId dst) {
    std::vector<TraceHop> hops;
    for (;;) {
      PathSet set = routes.paths(src, dst, hops);
      if (set.exact()) return set;
      std::erase_if(set.links, [&](const LinkShare& it) { return it.hop != hops.size(); });
      hops.emplace_back(to_port(set.links[random() % set.links.size()].link));
    }
  }

  std::vector<std::string> likeliest(int sent) {
    std::vector<Observation> observations;
    for (const PathSet& path : paths) {
      double survival = 1;
      for (const LinkShare& entry : path.links) survival *= 1 - ratios[index(entry.link)];
      const int lost = std::binomial_distribution(sent, 1 - survival)(random);
      observations.push_back({&path, static_cast<double>(sent), static_cast<double>(lost)});
    }
    faults = localize(topology, observations);
    std::vector<std::string> names;
    for (const Fault& fault : faults)
      names.push_back(fault.candidates.at(0).component.name(topology));
    return names;
  }

  // Healthy links differ, from nothing to `worst`.
  void set_background(double worst) {
    for (double& ratio : ratios) ratio = std::uniform_real_distribution(0.0, worst)(random);
  }

  Topology topology = testing::make_topology({.hosts = 16, .spines = 4});
  Routes routes{topology};
  std::mt19937_64 random{7};
  std::deque<PathSet> paths;
  std::vector<double> ratios = std::vector<double>(topology.link_count());
  std::vector<Fault> faults;
};

TEST_F(Localizing, NamesAnyLinkAndEstimatesItsLoss) {
  for (uint32_t link = 0; link < topology.link_count(); link += 5) {
    set_background(1e-4);
    ratios[link] = 0.02;
    ASSERT_THAT(likeliest(180), ::testing::ElementsAre(topology.link_name(LinkId{link})));
    EXPECT_NEAR(faults[0].candidates[0].loss_ratio, 0.02, 0.008);
    EXPECT_GT(faults[0].candidates[0].confidence, 0.99);
  }
}

TEST_F(Localizing, SeparatesSeveralFaultsOnOneSwitch) {
  std::vector<std::string> broken;
  for (const auto& [port, ratio] : {std::pair("leaf-0:swp49", 0.9),
                                    {"leaf-0:swp50", 0.03},
                                    {"leaf-0:swp3", 0.1},
                                    {"spine-2:swp1", 0.01}}) {
    const LinkId link = testing::link_from(topology, port);
    ratios[index(link)] = ratio;
    broken.push_back(topology.link_name(link));
  }
  EXPECT_THAT(likeliest(180), UnorderedElementsAreArray(broken));
}

TEST_F(Localizing, AccusesNothingForUnevenBackgroundLossHoweverMuchIsSent) {
  for (const double worst : {0.0, 1e-5, 1e-4, 1e-3}) {
    for (const int sent : {10, 180, 20'000}) {
      set_background(worst);
      EXPECT_THAT(likeliest(sent), IsEmpty()) << worst << " over " << sent;
    }
  }
}

TEST_F(Localizing, ComponentsAreFoundByTheirNames) {
  for (const Component& component : components_with(topology, LinkId{0})) {
    const auto found = Component::find(topology, component.type(), component.name(topology));
    ASSERT_TRUE(found);
    EXPECT_EQ(found->name(topology), component.name(topology));
  }
  EXPECT_FALSE(Component::find(topology, "link", "gpu-01:eth0->leaf-9:swp1"));
  EXPECT_FALSE(Component::find(topology, "switch", "gpu-01"));
}

TEST(Episodes, AreFoundOnlyWhereLossIsConcentrated) {
  const Interval window{kStart, kStart + 60s};
  std::vector<Time> losses;
  for (Time at = kStart; at < window.to; at += 2s) losses.push_back(at);
  EXPECT_EQ(hottest_episode(losses, window), std::nullopt);
  for (Time at = kStart + 21s; at < kStart + 27s; at += 100ms) losses.push_back(at);
  EXPECT_EQ(hottest_episode(losses, window), (Interval{kStart + 21s, kStart + 26900ms}));
}

}  // namespace
}  // namespace fabricscope::analyzer
