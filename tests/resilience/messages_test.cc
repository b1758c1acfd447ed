// Plans, registrations and reports as a later release might write them.
#include <google/protobuf/util/json_util.h>

#include "analyzer/api/status.h"
#include "tests/support/cluster.h"

namespace fabricscope::testing {
namespace {

constexpr int kUnknownValue = 99;

// Gives it, and every message in it, fields that no release has.
// NOLINTNEXTLINE(misc-no-recursion): as deep as messages nest.
void add_unknown_fields(google::protobuf::Message& message) {
  const auto& reflection = *message.GetReflection();
  reflection.MutableUnknownFields(&message)->AddVarint(1000, 1);
  reflection.MutableUnknownFields(&message)->AddLengthDelimited(1001, "\xff later");
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) add_unknown_fields(*reflection.MutableMessage(&message, field));
    for (int at = 0; field->is_repeated() && at < reflection.FieldSize(message, field); ++at)
      add_unknown_fields(*reflection.MutableRepeatedMessage(&message, field, at));
  }
}

void postdate(wire::Registration& registration) {
  for (wire::Nic& nic : *registration.mutable_nics()) {
    nic.set_transport(static_cast<wire::Transport>(kUnknownValue));
    nic.set_trouble(static_cast<wire::Nic::Trouble>(kUnknownValue));
    nic.mutable_source_ports()->set_rule(static_cast<wire::SourcePorts::Rule>(kUnknownValue));
  }
  add_unknown_fields(registration);
  EXPECT_EQ(collector::registration_problem(registration), std::nullopt);
}

void postdate(wire::Report& report) {
  for (wire::NicReport& nic : *report.mutable_nics())
    nic.set_timestamps(static_cast<wire::NicReport::Timestamps>(kUnknownValue));
  for (uint32_t flow = 0; flow < static_cast<uint32_t>(report.network_rtt_ns_size()); ++flow) {
    wire::FlowTrouble& trouble = *report.add_troubles();
    trouble.set_index(flow);
    trouble.add_lost()->set_fate(static_cast<wire::LostProbe::Fate>(kUnknownValue));
  }
  wire::CounterReport& counters = *report.add_counters();
  counters.set_source("eth0");
  wire::PortPeriod& period = *counters.add_ports();
  period.set_port("eth0");
  period.set_from_us(report.start_us());
  period.set_to_us(report.end_us());
  period.set_counted(uint64_t{1} << 63);
  period.set_saturated(uint64_t{1} << 63);
  period.add_keys(63 << 8);
  period.add_counts(1'000'000);
  period.mutable_state()->add_keys(200 << 8);
  period.mutable_state()->add_levels(1);
  add_unknown_fields(report);
  wire::ReportBatch batch;
  *batch.add_reports() = report;
  EXPECT_EQ(collector::batch_problem(batch), std::nullopt);
}

TEST(LaterRelease, RaisesNothingAndHidesNoFault) {
  Cluster cluster;
  cluster.on_registration = [](wire::Registration& it) { postdate(it); };
  cluster.on_report = [](wire::Report& it) { postdate(it); };
  cluster.on_plan = [](wire::Plan& it) {
    add_unknown_fields(it);
    EXPECT_EQ(agent::plan_problem(it), std::nullopt);
  };
  cluster.run_for(45s);
  EXPECT_THAT(cluster.verdicts(), ::testing::IsEmpty());
  const api::Status status = analyzer::describe_status(cluster.evidence(), cluster.open(), {});
  EXPECT_EQ(status.probes_lost(), 0);
  EXPECT_EQ(status.links_covered(), status.links());
  std::string json;
  EXPECT_TRUE(google::protobuf::util::MessageToJsonString(status, &json).ok());

  cluster.break_link("leaf-0:swp50", 0.05);
  cluster.run_until_incident(30s);
  EXPECT_THAT(cluster.verdicts(), ::testing::ElementsAre("packet_loss leaf-0:swp50->spine-0:swp2"));
}

}  // namespace
}  // namespace fabricscope::testing
