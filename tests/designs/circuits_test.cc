// Fabrics whose pods are joined by optical circuits.
#include "analyzer/circuits/circuit_plan.h"
#include "analyzer/job_paths/leaf_demand.h"
#include "tests/designs/fabrics.h"
#include "tests/scenarios/counted_fabric.h"
#include "tests/sim/polarization.h"
#include "tests/support/cluster.h"

namespace fabricscope::testing {
namespace {

using circuits::Wiring;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// By pod, pod and spine.
const Wiring kThroughOneSpine = {{{0, 1, 0}, 4}};
const Wiring kThroughBoth = {{{0, 1, 0}, 2}, {{0, 1, 1}, 2}};

// So many hosts under the first leaf of pod 0 send to as many in pod 1.
api::JobDeclaration job_between_pods(int hosts) {
  api::JobDeclaration job;
  job.set_id("train");
  job.add_hosts("gpu-[01-04,09-12]");
  for (int host = 1; host <= hosts; ++host) {
    api::JobDeclaration::Flow& flow = *job.add_flows();
    flow.set_src(fmt::format("gpu-{:02}:eth0", host));
    flow.set_dst(fmt::format("gpu-{:02}:eth0", host + 8));
    flow.set_source_port(50000 + host);
  }
  return job;
}

// The network has every circuit that will ever be set, and those that are not are dark.
class Reconfigured : public Cluster {
 public:
  Reconfigured(uint32_t pods, const Wiring& all, const Wiring& first, bool optical = true)
      : Cluster(
            {.fabric = make_pods(pods, all, optical), .plan = make_pods(pods, first, optical)}) {
    light(collector().topology());
    route();
    run_for(1min);
  }

  void light(const Topology& wanted) {
    heal();
    for (uint32_t id = 0; id < topology.link_count(); ++id) {
      const std::string port = topology.port_name(PortId{id});
      if (!wanted.find_port(port)) break_link(port, 1);
    }
  }
  void route() {
    network.drained.clear();
    for (const auto& [link, loss] : network.losses) network.drained.insert(link);
  }
};

const Wiring kBeforeTheMove = {{{0, 1, 0}, 2}, {{0, 1, 1}, 1}, {{0, 2, 0}, 1},
                               {{0, 2, 1}, 1}, {{1, 2, 0}, 1}, {{1, 2, 1}, 1}};

// One circuit leads to pod 2 in place of pod 1. Routing follows in 5 s, and the file in 45.
std::vector<std::string> verdicts_on_a_move(bool optical, bool is_told) {
  Wiring all = kBeforeTheMove;
  all[{0, 2, 0}] = 2;
  Wiring after = all;
  after[{0, 1, 0}] = 1;
  Reconfigured cluster(3, all, kBeforeTheMove, optical);
  cluster.light(make_pods(3, after));
  cluster.run_for(5s);
  cluster.route();
  cluster.run_for(40s);
  if (is_told) cluster.change_topology(make_pods(3, after, optical));
  cluster.run_for(3min);
  return cluster.verdicts();
}

TEST(AReconfiguration, IsNoFault) { EXPECT_THAT(verdicts_on_a_move(true, true), IsEmpty()); }

TEST(AReconfiguration, OfCablesThatAreNoCircuitsIsOne) {
  EXPECT_THAT(verdicts_on_a_move(false, true), ::testing::Contains(HasSubstr("spine-0:to1-1")));
}

TEST(ACircuit, ThatStaysDarkIsAFault) {
  Reconfigured cluster(3, kBeforeTheMove, kBeforeTheMove);
  cluster.break_link("spine-0:to1-1", 1);
  cluster.break_link("spine-2:to0-1", 1);
  EXPECT_LT(cluster.run_until_incident(3min), 2min);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("black_hole spine-0:to1-1<->spine-2:to0-1"));
}

TEST(ACircuit, DelaysNoOtherLinksIncident) {
  Reconfigured cluster(3, kBeforeTheMove, kBeforeTheMove);
  cluster.break_link("leaf-0:up0", 0.1);
  EXPECT_LT(cluster.run_until_incident(3min), 20s);
}

// The file has two circuits as they were before they changed ends.
std::vector<std::string> verdicts_on_lldp(bool optical) {
  const Topology truth = make_pods(3, kBeforeTheMove, optical);
  wire::Topology file = truth.to_message();
  const auto cable_at = [&](const char* port) {
    return file.mutable_cables(static_cast<int>(index(port_named(truth, port)) / 2));
  };
  cable_at("spine-0:to1-1")->mutable_b()->Swap(cable_at("spine-0:to2-0")->mutable_b());
  Cluster cluster({.fabric = truth, .plan = must(Topology::from_message(file))});
  wire::Survey survey;
  survey.set_device("spine-0");
  for (const PortId id : truth.device(truth.find_device("spine-0").value()).ports) {
    wire::Survey::Port& port = *survey.add_ports();
    port.set_name(truth.port(id).name);
    port.mutable_neighbour()->set_device(truth.device(truth.owner(far_end(id))).name);
    port.mutable_neighbour()->add_port_names(truth.port(far_end(id)).name);
  }
  cluster.survey(survey);
  cluster.run_for(2min);
  const Topology& seen = cluster.collector().topology();
  const PortId moved = port_named(seen, "spine-0:to1-1");
  EXPECT_EQ(seen.port_name(far_end(moved)), "spine-2:to0-1");
  EXPECT_EQ(seen.is_circuit(moved), optical);
  return cluster.verdicts();
}

TEST(ACircuit, ThatLldpSeesElsewhereIsFollowedAndIsNoMiscabling) {
  EXPECT_THAT(verdicts_on_lldp(true), IsEmpty());
  EXPECT_THAT(verdicts_on_lldp(false), ElementsAre(HasSubstr("miscabling")));
}

TEST(RoutingPolarization, IsFoundFromTheJobsAndEndsWithThePlannedCircuits) {
  Reconfigured cluster(2, {{{0, 1, 0}, 4}, {{0, 1, 1}, 2}}, {{{0, 1, 0}, 4}, {{0, 1, 1}, 1}});
  EXPECT_THAT(cluster.verdicts(), IsEmpty()) << "with no job";
  cluster.declare(job_between_pods(4));
  cluster.run_for(90s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("routing_polarization leaf-0:up0<->spine-0:swp0",
                                              "routing_polarization leaf-2:up0<->spine-2:swp0"));
  EXPECT_THAT(cluster.open()[0].summary(), HasSubstr("by 50% on leaf-0"));
  EXPECT_THAT(cluster.open()[0].affected_jobs(), ElementsAre("train"));

  const circuits::Pods pods = must(circuits::Pods::of(cluster.evidence().topology()));
  analyzer::RunningFlows flows;
  flows.update(cluster.evidence());
  const api::CircuitPlan plan = circuits::plan_circuits(
      circuits::in_whole_links(pods.shape(),
                               demand_of_jobs(cluster.evidence(), pods, flows).traffic),
      pods.wiring());
  EXPECT_EQ(plan.before().least_load(), 3);
  EXPECT_EQ(plan.worst_load(), 2U);
  Wiring planned;
  for (const api::Circuits& it : plan.circuits())
    planned[{it.pod_a(), it.pod_b(), it.spine()}] = it.links();
  ASSERT_EQ(planned, kThroughBoth);
  cluster.light(make_pods(2, planned));
  cluster.route();
  cluster.change_topology(make_pods(2, planned));
  EXPECT_LT(cluster.run_until_resolved(3min), 90s);
  cluster.run_for(2min);
  EXPECT_EQ(cluster.verdicts().size(), 2U);
}

TEST(RoutingPolarization, IsSaidNotToBeLookedForAmongUnlikePods) {
  Topology fabric = make_pods(2, kThroughBoth);
  fabric.add_cable({DeviceId{0}, "x"}, {fabric.find_device("leaf-1").value(), "x"});
  Cluster cluster({.fabric = fabric});
  cluster.run_for(5s);
  EXPECT_THAT(analyzer::describe_status(cluster.evidence(), {}, std::nullopt).warnings(),
              ::testing::Contains(HasSubstr("not looked for, as leaf-1 has 3 cables to spine-0")));
}

class CountedPods : public sim::CountedFabric {
 protected:
  explicit CountedPods(const Wiring& wiring) : CountedFabric(make_pods(2, wiring)) {}

  void load_the_uplinks(double load) {
    for (const char* port : {"leaf-0:up0", "leaf-0:up1", "spine-2:swp0", "spine-2:swp1"})
      sim.counters().set_load(link(port), load);
  }
  void queue_up() {
    load_the_uplinks(0.95);
    sim.inject({.kind = sim::FaultKind::kLatency, .at = sim.link("leaf-0:up1"), .delay = 400us});
    sim.run_for(3min);
  }
  std::set<std::string> kinds() const {
    std::set<std::string> kinds;
    for (const api::Incident& it : sim.all()) kinds.insert(it.kind());
    return kinds;
  }
};

struct UnevenCircuits : CountedPods {
  UnevenCircuits() : CountedPods(kThroughOneSpine) {}
};
struct EvenCircuits : CountedPods {
  EvenCircuits() : CountedPods(kThroughBoth) {}
};

TEST_F(UnevenCircuits, TakeInTheQueuesThatTheyCause) {
  must(sim.declare(job_between_pods(4)));
  queue_up();
  EXPECT_THAT(kinds(), ElementsAre("routing_polarization"));
  EXPECT_THAT(told(), HasSubstr("counted at 95%"));
}

TEST_F(UnevenCircuits, AreNoFaultWhileTheDemandFits) {
  must(sim.declare(job_between_pods(2)));
  load_the_uplinks(0.95);
  expect_quiet();
}

TEST_F(UnevenCircuits, AreNoFaultWhileCountersShowThatTheJobSendsLittle) {
  load_the_uplinks(0.1);
  sim.run_for(2min);
  must(sim.declare(job_between_pods(4)));
  expect_quiet();
}

TEST_F(EvenCircuits, LeaveACollisionACollision) {
  api::JobDeclaration job = job_between_pods(4);
  for (api::JobDeclaration::Flow& it : *job.mutable_flows()) {
    while (
        sim.route(sim.port_named(it.src()), sim.port_named(it.dst()), it.source_port()).links[1] !=
        link("leaf-0:up1"))
      it.set_source_port(it.source_port() + 1);
  }
  must(sim.declare(job));
  queue_up();
  EXPECT_THAT(kinds(), ElementsAre("flow_collision"));
}

TEST_F(EvenCircuits, LeaveHashPolarizationToItsOwnDetector) {
  must(sim.declare(job_between_pods(4)));
  load_the_uplinks(0.95);
  set_hashes(sim, sim::switches_of(sim.topology()), {.is_crc = true});
  sim.run_for(15min);
  EXPECT_THAT(kinds(), ElementsAre("hash_polarization"));
}

}  // namespace
}  // namespace fabricscope::testing
