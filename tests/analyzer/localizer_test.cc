#include <random>

#include "analyzer/localize/component.h"
#include "analyzer/offline/offline_analysis.h"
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

  Path random_path(PortId src, PortId dst) {
    std::vector<TraceHop> hops;
    for (;;) {
      PathSet set = routes.paths(src, dst, hops);
      if (set.exact()) return routes.path(src, dst, hops);
      std::erase_if(set.links, [&](const LinkShare& it) { return it.hop != hops.size(); });
      hops.emplace_back(to_port(set.links[random() % set.links.size()].link));
    }
  }

  // With `traced` false the analysis is told only each path's ends. With `sprayed`, each packet
  // takes a way of its own.
  std::vector<std::string> likeliest(int sent, bool traced = true, bool sprayed = false) {
    OfflineAnalysis analysis(routes);
    uint64_t line = 0;
    for (const Path& path : paths) {
      const PathSet links = routes.expand(path);
      const Path ends =
          routes.path(from_port(links.links.front().link), to_port(links.links.back().link));
      double survival = 1;
      for (const LinkShare& it : sprayed ? routes.expand(ends).links : links.links)
        survival *= 1 - it.share * ratios[index(it.link)];
      analysis.add(traced ? path : ends, sent,
                   std::binomial_distribution(sent, 1 - survival)(random), "test", ++line);
    }
    found = analysis.diagnose(kStart);
    std::vector<std::string> names;
    for (const api::Incident& it : found.incidents()) names.push_back(it.suspects(0).name());
    return names;
  }

  // Healthy links differ, from nothing to `worst`.
  void set_background(double worst) {
    for (double& ratio : ratios) ratio = std::uniform_real_distribution(0.0, worst)(random);
  }

  Topology topology = testing::make_topology({.hosts = 16, .spines = 4});
  Routes routes{topology};
  std::mt19937_64 random{7};
  std::vector<Path> paths;
  std::vector<double> ratios = std::vector<double>(topology.link_count());
  api::Incidents found;
};

TEST_F(Localizing, NamesAnyLinkAndEstimatesItsLoss) {
  for (uint32_t link = 0; link < topology.link_count(); link += 5) {
    set_background(1e-4);
    ratios[link] = 0.02;
    ASSERT_THAT(likeliest(180), ::testing::ElementsAre(topology.link_name(LinkId{link})));
    EXPECT_NEAR(found.incidents(0).loss_ratio(), 0.02, 0.008);
    EXPECT_GT(found.incidents(0).suspects(0).confidence(), 0.99);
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

TEST_F(Localizing, AHealthyLinkAtFiveTimesTheMedianIsNotAccusedAndOneAtTwentyIs) {
  const LinkId link = testing::link_from(topology, "leaf-0:swp50");
  std::fill(ratios.begin(), ratios.end(), 1e-4);
  ratios[index(link)] = 5e-4;
  EXPECT_THAT(likeliest(1'000'000), IsEmpty());
  EXPECT_EQ(found.verdict(), "no_fault_found");
  ratios[index(link)] = 2e-3;
  EXPECT_THAT(likeliest(10'000), ::testing::ElementsAre(topology.link_name(link)));
}

TEST_F(Localizing, UnknownPathsListTheLinksThatCannotBeToldApart) {
  const LinkId link = testing::link_from(topology, "leaf-0:swp50");
  ratios[index(link)] = 0.05;
  for (const bool sprayed : {false, true}) {
    ASSERT_EQ(likeliest(1000, false, sprayed).size(), 1U) << sprayed;
    const api::Incident& incident = found.incidents(0);
    ASSERT_EQ(incident.suspects_size(), 8);
    for (const api::Suspect& it : incident.suspects()) {
      EXPECT_THAT(it.name(), ::testing::StartsWith("leaf-0:"));
      EXPECT_NEAR(it.confidence(), 0.125, 0.001);
    }
    EXPECT_NEAR(incident.loss_ratio(), 0.05, 0.01);
  }
}

TEST_F(Localizing, OneLossyFlowIsUnexplainedAndNothingAtAllIsNoEvidence) {
  OfflineAnalysis analysis(routes);
  analysis.add(paths[0], 0, 0, "test", 1);
  EXPECT_EQ(analysis.diagnose(kStart).verdict(), "no_evidence");
  for (const Path& path : paths) analysis.add(path, 100, 0, "test", 2);
  analysis.add(paths[0], 100, 60, "test", 3);
  found = analysis.diagnose(kStart);
  EXPECT_EQ(found.verdict(), "unexplained_loss");
  EXPECT_THAT(found.summary(), ::testing::HasSubstr("test:3, from gpu-01"));
}

}  // namespace
}  // namespace fabricscope::analyzer
