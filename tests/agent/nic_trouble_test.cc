// What an agent tells the collector of a NIC that cannot send.
#include "tests/support/log_reader.h"

namespace fabricscope::agent {
namespace {

TEST(NicTrouble, SendsWithNoRouteAreCountedApartFromOtherRefusals) {
  testing::Cluster cluster({.follow_up = false});
  cluster.run_for(5s);
  const testing::LogReader log(cluster);
  cluster.network.refusing_nics = {
      {testing::port_named(cluster.topology, "gpu-01:eth0"),
       {SendOutcome::kUnroutable, "no route"}},
      {testing::port_named(cluster.topology, "gpu-01:eth1"), {SendOutcome::kRefused, "broken"}}};
  cluster.run_for(5s);
  const wire::Report report = log.reports("gpu-01").at(1);
  for (const wire::NicReport& nic : report.nics()) {
    EXPECT_GT(nic.send_failures(), 0U);
    EXPECT_EQ(nic.unroutable(), nic.port() == 0 ? nic.send_failures() : 0);
  }
  EXPECT_EQ(report.nics_size(), 2);
}

TEST(NicTrouble, ItsKindIsRegisteredWithTheProblem) {
  Agent agent(testing::kStart, "gpu-01", 1, nullptr);
  agent.set_nics(testing::kStart, {{"eth0", "eth0 is down", wire::Nic::TROUBLE_LINK_DOWN}});
  EXPECT_EQ(agent.registration().nics(0).problem(), "eth0 is down");
  EXPECT_EQ(agent.registration().nics(0).trouble(), wire::Nic::TROUBLE_LINK_DOWN);
}

}  // namespace
}  // namespace fabricscope::agent
