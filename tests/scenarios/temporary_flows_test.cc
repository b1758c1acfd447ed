// The flows that the analyzer can ask for, with the test in its place.
#include "tests/support/cluster.h"

namespace fabricscope::testing {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;

class AskedFlows : public ::testing::Test {
 protected:
  AskedFlows() { cluster.run_for(10s); }

  void widen(LinkId link) {
    wire::ProbeRequest request;
    request.add_widen(number(link));
    cluster.request(request);
  }

  void mesh(const std::vector<std::string>& hosts, uint32_t seconds) {
    wire::ProbeRequest request;
    request.add_meshes()->set_seconds(seconds);
    for (const std::string& host : hosts) {
      for (const PortId nic : cluster.topology.device(*cluster.topology.find_host(host)).ports) {
        request.mutable_meshes(0)->add_nics(number(nic));
      }
    }
    cluster.request(request);
  }

  std::vector<Flow> temporary() const {
    std::vector<Flow> flows;
    for (const collector::Planned* planned : cluster.collector().planner().flows().list()) {
      if (planned->temporary) flows.push_back(planned->flow);
    }
    return flows;
  }

  std::string host_of(PortId nic) const {
    return cluster.topology.device(cluster.topology.owner(nic)).name;
  }

  Cluster cluster{{.follow_up = false}};
  Routes routes{cluster.topology};
  LinkId uplink = link_from(cluster.topology, "leaf-0:swp50");
};

TEST_F(AskedFlows, WideningKeepsThoseThatCrossTheLinkForThreeMinutes) {
  widen(uplink);
  widen(uplink);
  EXPECT_THAT(temporary(), SizeIs(24));
  cluster.run_for(10s);
  const std::vector<Flow> kept = temporary();
  EXPECT_GE(kept.size(), 2U);
  for (const Flow& flow : kept) {
    EXPECT_EQ(
        routes.share(flow.legs[0].traced(), uplink) + routes.share(flow.legs[1].traced(), uplink),
        1);
  }
  widen(uplink);
  EXPECT_THAT(temporary(), SizeIs(kept.size())) << "it is too soon to ask again";
  cluster.run_for(160s);
  EXPECT_THAT(temporary(), SizeIs(kept.size()));
  cluster.run_for(15s);
  EXPECT_THAT(temporary(), IsEmpty());
}

TEST_F(AskedFlows, OneThatLosesProbesStaysAsAWitness) {
  widen(link_from(cluster.topology, "gpu-01:eth0"));
  const Flow flow = temporary().at(0);
  cluster.network.losses[link_from(flow.src())] = [&](const Network::Packet& packet) {
    return packet.source_port == flow.legs[0].source_port ? 0.3 : 0;
  };
  cluster.run_for(200s);
  EXPECT_THAT(temporary(), IsEmpty());
  EXPECT_NE(cluster.collector().planner().find(flow.id), nullptr);
}

TEST_F(AskedFlows, HoweverManyAreAskedForTheNicsKeepToTheirBudget) {
  for (uint32_t link = 0; link < cluster.topology.link_count(); ++link) widen(LinkId{link});
  mesh({"gpu-01", "gpu-02", "gpu-03", "gpu-04"}, 60);
  for (const PortId nic : cluster.topology.nics()) {
    EXPECT_LE(cluster.collector().planner().flows_from(nic).size(), 56U);
  }
  cluster.run_for(2s);
  cluster.network.packets_from.clear();
  cluster.run_for(20s);
  for (const auto& [nic, packets] : cluster.network.packets_from) {
    EXPECT_LE(packets, 20 * 100 + 112U) << "one more per flow at the edges of the period";
  }
}

TEST_F(AskedFlows, AMeshJoinsEveryPairOfItsHostsOnceHoweverOftenItIsAskedFor) {
  const int planned_before = cluster.collector().plan_for("gpu-01")->probed_size();
  mesh({"gpu-01", "gpu-02", "gpu-04"}, 20);
  cluster.run_for(1s);
  mesh({"gpu-04", "gpu-02", "gpu-01"}, 19);
  EXPECT_THAT(temporary(), SizeIs(6 * 8));
  EXPECT_GE(cluster.collector().plan_for("gpu-01")->probed_size(), planned_before + 14);
  std::set<std::pair<std::string, std::string>> pairs;
  for (const Flow& flow : temporary()) pairs.emplace(host_of(flow.src()), host_of(flow.dst()));
  EXPECT_THAT(pairs, SizeIs(6));
  for (const auto& [src, dst] : pairs) EXPECT_NE(dst, "gpu-03");
  cluster.run_for(18s);
  EXPECT_THAT(temporary(), SizeIs(6 * 8));
  cluster.run_for(2s);
  EXPECT_THAT(temporary(), IsEmpty());
}

TEST_F(AskedFlows, ALoneHostIsMeshedWithAnyPeers) {
  mesh({"gpu-02"}, 20);
  std::set<std::string> peers;
  for (const Flow& flow : temporary()) {
    EXPECT_EQ(host_of(flow.src()), "gpu-02");
    peers.insert(host_of(flow.dst()));
  }
  EXPECT_THAT(temporary(), SizeIs(16));
  EXPECT_THAT(peers, SizeIs(3));
}

}  // namespace
}  // namespace fabricscope::testing
