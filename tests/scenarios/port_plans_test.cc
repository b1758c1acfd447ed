// Plans of source ports, from the request to the paths that the ports truly take.
#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include "analyzer/cli/flow_sheet.h"
#include "analyzer/cli/render_plan.h"
#include "common/import/document.h"
#include "tests/sim/job_traffic.h"
#include "tests/sim/polarization.h"
#include "tests/support/cluster.h"

namespace fabricscope::sim {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

template <class Message>
Message planned_from_json(const std::string& json) {
  Message message;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(json, &message).ok()) << json;
  return message;
}

// Four leaves, each with four hosts of one NIC and four uplinks.
class PortPlans : public ::testing::Test {
 protected:
  explicit PortPlans(Forwarding forwarding = {}, Fabric fabric = {Shape::kTwoTier, 16, 1, 1, 8})
      : sim({.fabric = fabric, .noise = Noise::none(), .forwarding = forwarding}) {
    sim.run_for(10s);
  }

  api::PortPlan plan(const api::PortPlanRequest& request) {
    api::PortPlan made = sim.plan_ports(request).value();
    for (const api::PlannedFlow& it : made.flows()) {
      EXPECT_TRUE(it.state() == "no_port" || is_as_planned(sim, it)) << it.DebugString();
    }
    return made;
  }
  api::PortPlan plan(const std::string& json) {
    return plan(planned_from_json<api::PortPlanRequest>(json));
  }
  std::string refusal(const std::string& json) {
    return sim.plan_ports(planned_from_json<api::PortPlanRequest>(json)).error().message;
  }

  Simulation sim;
};

TEST_F(PortPlans, GiveEachFlowALinkOfItsOwnAndAimWhereTheHashIsLinear) {
  const api::PortPlan searched = plan(across_the_fabric(sim.topology()));
  EXPECT_EQ(searched.verdict(), "optimal");
  EXPECT_EQ(most_on_a_trunk(flows_by_trunk(sim, searched.flows())), 1);
  EXPECT_GT(searched.before().most_flows(), 1U);
  EXPECT_EQ(searched.linear_groups(), 0U);
  EXPECT_THAT(cli::render_port_plan(searched),
              ::testing::ContainsRegex("Before, by chance +[2-4] .*After +1 +0 "));

  set_hashes(sim, switches_of(sim.topology()), {.is_crc = true, .seed = 7}, true);
  const api::PortPlan aimed = plan(across_the_fabric(sim.topology()));
  EXPECT_EQ(most_on_a_trunk(flows_by_trunk(sim, aimed.flows())), 1);
  EXPECT_EQ(aimed.linear_groups(), 4U);
}

TEST_F(PortPlans, TakeACollectiveAndNeedNoPortUnderOneLeaf) {
  const api::PortPlan ring = plan(R"({"hosts": ["gpu-01", "gpu-02", "gpu-05"], "queue_pairs": 2})");
  ASSERT_EQ(ring.flows_size(), 6);
  EXPECT_EQ(ring.flows(0).state(), "any_port");
  EXPECT_FALSE(ring.flows(0).has_source_port());
  EXPECT_EQ(ring.flows(2).state(), "confirmed");
  EXPECT_EQ(most_on_a_trunk(flows_by_trunk(sim, ring.flows())), 1);
}

TEST_F(PortPlans, KeepOffAnotherJobAndAnIncident) {
  auto other = planned_from_json<api::JobDeclaration>(R"({"id": "other", "hosts": ["gpu-[04,16]"],
      "flows": [{"src": "gpu-04:eth0", "dst": "gpu-16:eth0", "source_port": 50000}]})");
  ASSERT_TRUE(sim.declare(other));
  const LinkId taken =
      sim.route(sim.port_named("gpu-04:eth0"), sim.port_named("gpu-16:eth0"), 50000).links[1];
  const Place lossy = sim.link(
      sim.topology().port_name(from_port(taken)) == "leaf-0:swp5" ? "leaf-0:swp6" : "leaf-0:swp5");
  sim.inject({.at = lossy, .loss = 0.05});
  ASSERT_LT(sim.run_until_incident(60s), 60s);

  const api::PortPlan made = plan(R"({"flows": [{"src": "gpu-01:eth0", "dst": "gpu-05:eth0"},
                                                {"src": "gpu-02:eth0", "dst": "gpu-09:eth0"}]})");
  const std::map<LinkId, int> counts = flows_by_trunk(sim, made.flows());
  EXPECT_EQ(counts.size(), 4U);
  EXPECT_FALSE(counts.contains(taken));
  EXPECT_FALSE(counts.contains(LinkId{lossy.id}));
  EXPECT_EQ(made.other_flows(), 1U);
  EXPECT_THAT(made.avoided_incidents(), ::testing::ElementsAre(sim.open().at(0).id()));
}

TEST_F(PortPlans, LeaveAGoodPortAlone) {
  const api::PortPlan made =
      plan(R"({"flows": [{"src": "gpu-01:eth0", "dst": "gpu-05:eth0", "source_port": 50000}]})");
  EXPECT_EQ(made.flows(0).source_port(), 50000U);
  EXPECT_EQ(made.traces(), 1U);
  EXPECT_FALSE(made.before_is_estimate());
  EXPECT_THAT(made.summary(), HasSubstr("no sooner than with their present ports"));
}

TEST_F(PortPlans, SayWhenKeepingOffAnIncidentCostsTime) {
  api::PortPlanRequest request = across_the_fabric(sim.topology());
  const api::PortPlan first = plan(request);
  for (int at = 0; at < first.flows_size(); ++at)
    request.mutable_flows(at)->set_source_port(first.flows(at).source_port());
  sim.inject({.at = sim.link("leaf-0:swp5"), .loss = 0.05});
  ASSERT_LT(sim.run_until_incident(60s), 60s);
  EXPECT_THAT(plan(request).summary(),
              ::testing::ContainsRegex("that keeps off the open incidents .* 100% later than"));
}

TEST_F(PortPlans, DoNotWaitForAPresentPortThatCannotBeTraced) {
  const api::PortPlan made =
      plan(R"({"flows": [{"src": "gpu-01:eth0", "dst": "gpu-05:eth0", "source_port": 80}]})");
  EXPECT_LT(made.seconds(), 20U);
  EXPECT_THAT(made.warnings(), Contains(HasSubstr("cannot trace from the present ports of 1")));
  EXPECT_FALSE(made.before().has_busiest_link());
}

TEST_F(PortPlans, TakeHostListsAndGiveEachQueuePairItsOwnPort) {
  const api::PortPlan made = plan(R"({"hosts": ["gpu-[01,05]"], "queue_pairs": 16})");
  std::set<std::pair<std::string, uint32_t>> ports;
  for (const api::PlannedFlow& it : made.flows()) ports.emplace(it.src(), it.source_port());
  EXPECT_EQ(ports.size(), 32U);
}

TEST_F(PortPlans, RefuseWithTheReason) {
  EXPECT_EQ(refusal("{}"), "a plan takes one of hosts, flows and a job");
  EXPECT_THAT(refusal(R"({"hosts": ["gpu-01", "gpu-99"]})"), HasSubstr("'gpu-99'"));
  EXPECT_THAT(refusal(R"({"hosts": ["gpu-01", "gpu-05"], "collective": "tree"})"),
              HasSubstr("no collective 'tree'"));
  EXPECT_THAT(refusal(R"({"hosts": ["gpu-01", "gpu-05"], "seconds": 601})"),
              HasSubstr("at most 10 min"));
  EXPECT_THAT(refusal(R"({"job": "a"})"), HasSubstr("no job 'a' is running"));
  EXPECT_THAT(refusal(R"({"job": "a", "bytes": 1})"), HasSubstr("only with hosts"));
  EXPECT_THAT(refusal(R"({"flows": [{"src": "gpu-01:eth0", "dst": "leaf-0:swp5"}]})"),
              HasSubstr("flow 1: leaf-0:swp5 is a switch's port"));
  sim.stop_agent("gpu-05");
  sim.run_for(3s);
  EXPECT_THAT(refusal(R"({"hosts": ["gpu-01", "gpu-05"]})"),
              HasSubstr("no agent is running for gpu-05:eth0"));
}

struct PortPlansOnThreeTiers : PortPlans {
  PortPlansOnThreeTiers() : PortPlans({}, {Shape::kThreeTier, 32, 1, 1, 8}) {}
};

TEST_F(PortPlansOnThreeTiers, MakeDoWithThePathsThatPolarizationLeaves) {
  EXPECT_EQ(most_on_a_trunk(flows_by_trunk(sim, plan(across_the_fabric(sim.topology())).flows())),
            1);
  set_hashes(sim, switches_of(sim.topology()), {.seed = 7});
  const api::PortPlan made = plan(across_the_fabric(sim.topology()));
  EXPECT_EQ(made.verdict(), "best_found");
  EXPECT_EQ(most_on_a_trunk(flows_by_trunk(sim, made.flows())), made.after().most_flows());
  EXPECT_THAT(made.warnings(), Contains(HasSubstr("No port was found for the best path")));
}

struct PortPlansWithSilentSwitches : PortPlans {
  PortPlansWithSilentSwitches() : PortPlans({.replies = {.silent = 1}}) {}
};

TEST_F(PortPlansWithSilentSwitches, HaveNotEnoughEvidence) {
  const api::PortPlan made = plan(R"({"hosts": ["gpu-01", "gpu-05"]})");
  EXPECT_EQ(made.verdict(), "partial");
  EXPECT_THAT(made.summary(), HasSubstr("Not enough evidence"));
  EXPECT_FALSE(made.flows(0).has_source_port());
}

struct PortPlansUnderSpraying : PortPlans {
  PortPlansUnderSpraying() : PortPlans({.spraying = true}) {}
};

TEST_F(PortPlansUnderSpraying, AreRefused) {
  sim.run_for(30s);
  EXPECT_THAT(refusal(R"({"hosts": ["gpu-01", "gpu-05"]})"), HasSubstr("sprayed"));
}

TEST(PortPlansOfRealAgents, KeepToANicsPortsAndOutlastACollectorsRestart) {
  testing::Cluster cluster({.clos = {.rails = 1}, .rule = wire::SourcePorts::RULE_QUEUE_PAIR});
  cluster.run_for(3s);
  bool restarted = false;
  cluster.on_report = [&](const wire::Report& report) {
    if (report.traces().empty() ||
        !collector::LookupQueue::is_lookup(FlowId{report.traces().rbegin()->flow()}))
      return;
    if (cluster.collector().lookups().totals().granted > 0 && !std::exchange(restarted, true))
      cluster.start_collector();
  };
  const api::PortPlan made = cluster.plan_ports(across_the_fabric(cluster.topology)).value();
  EXPECT_TRUE(restarted);
  std::set<LinkId> uplinks;
  for (const api::PlannedFlow& it : made.flows()) {
    uplinks.insert(cluster.network.links_taken(testing::port_named(cluster.topology, it.src()),
                                               testing::port_named(cluster.topology, it.dst()),
                                               static_cast<uint16_t>(it.source_port()))[1]);
  }
  EXPECT_EQ(uplinks.size(), 4U) << made.DebugString();
  EXPECT_EQ(cluster.collector().lookups().totals().refused, 0U);
  EXPECT_THAT(made.warnings(), ::testing::ElementsAre(HasSubstr("plain UDP")));
}

Result<api::PortPlanRequest> flow_sheet(const std::string& bytes) {
  api::PortPlanRequest request;
  FABRICSCOPE_TRY(cli::read_flow_sheet(import::decode_document("f.csv", bytes).value(), request));
  return request;
}

TEST(FlowSheet, IsReadAsSpreadsheetsSaveIt) {
  const auto clean =
      flow_sheet("src,dst,bytes,source_port\na:eth0,b:eth0,5,\nb:eth0,a:eth0,,50000\n");
  const auto saved = flow_sheet(
      "\xEF\xBB\xBFRing\r\nSrc;DST;Bytes;Source Port;Note\r\n a:eth0 "
      ";\"b:eth0\";5\r\n;;\r\nb:eth0;a:eth0;;50000;x\r\n");
  EXPECT_EQ(saved.value().DebugString(), clean.value().DebugString());
  EXPECT_EQ(clean->flows(1).source_port(), 50000U);
  EXPECT_EQ(flow_sheet("src,dst,size,src_port\na:eth0,b:eth0,5,\nb:eth0,a:eth0,,50000\n")
                .value()
                .DebugString(),
            clean.value().DebugString());
}

TEST(FlowSheet, NamesTheLineThatIsBad) {
  EXPECT_EQ(flow_sheet("a,b\n").error().message, "f.csv: no line has the headings src and dst");
  EXPECT_EQ(flow_sheet("src,dst\n").error().message, "f.csv: it lists no flow");
  EXPECT_THAT(flow_sheet("src,dst\na:1,b:1\na:1,\n").error().message,
              HasSubstr("f.csv:3: a flow needs"));
  EXPECT_THAT(flow_sheet("src,dst,source_port\na:1,b:1,70000\n").error().message,
              HasSubstr("f.csv:2: source_port is '70000'"));
}

}  // namespace
}  // namespace fabricscope::sim
