#include "analyzer/api/status.h"

#include <algorithm>

#include "analyzer/api/coverage.h"
#include "analyzer/api/warnings.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// Stray loss is normal. This much, with nothing to blame, is not a clean bill of health.
constexpr double kNotableLoss = 1e-3;
constexpr double kFewestNotableLosses = 10;

// "RULE_FLOW_LABEL" becomes "flow_label".
std::string plain(const std::string& enumerator) {
  std::string word = enumerator.substr(enumerator.find('_') + 1);
  std::transform(word.begin(), word.end(), word.begin(),
                 [](char c) { return static_cast<char>(std::tolower(c)); });
  return word == "unspecified" ? "" : word;
}

const char* state_of(const Evidence& evidence, const AgentHistory& agent) {
  if (!agent.host) return "not_in_topology";
  if (agent.stopped) return "stopped";
  return evidence.is_heard(agent) ? "reporting" : "silent";
}

api::NicStatus describe_nic(const wire::Nic& nic) {
  api::NicStatus status;
  status.set_port(nic.port());
  status.set_up(nic.problem().empty());
  status.set_problem(printable(nic.problem()));
  if (nic.transport() != wire::TRANSPORT_UNSPECIFIED) {
    status.set_transport(nic.transport() == wire::TRANSPORT_UDP ? "udp" : "verbs");
  }
  status.set_transport_reason(printable(nic.transport_reason()));
  if (const auto address = IpAddress::from_bytes(nic.endpoint().address())) {
    status.set_address(address->text());
    status.set_source_port_rule(plain(wire::SourcePorts::Rule_Name(nic.source_ports().rule())));
  }
  status.set_traffic_class(nic.traffic_class());
  status.set_traffic_class_source(printable(nic.traffic_class_source()));
  status.set_traffic_class_guessed(nic.traffic_class_guessed());
  return status;
}

void add_agents(const Evidence& evidence, api::Status& status) {
  const Topology& topology = evidence.topology();
  std::map<PortId, uint32_t> flows_from;
  for (const auto& [id, flow] : evidence.flows()) {
    if (!flow.retired_at) ++flows_from[flow.flow().src()];
  }
  for (const auto& [name, agent] : evidence.agents()) {
    api::AgentStatus& entry = *status.add_agents();
    entry.set_name(name);
    entry.set_state(state_of(evidence, agent));
    entry.set_version(printable(agent.registration.software_version()));
    *entry.mutable_last_heard_at() = to_timestamp(agent.last_heard);
    const bool reporting = entry.state() == "reporting";
    if (reporting) status.set_hosts_reporting(status.hosts_reporting() + 1);
    for (const wire::Nic& registered : agent.registration.nics()) {
      api::NicStatus& nic = *entry.add_nics() = describe_nic(registered);
      const auto port = agent.host ? topology.find_port(*agent.host, nic.port()) : std::nullopt;
      if (!port) continue;
      nic.set_flows(flows_from[*port]);
      if (reporting && nic.up() && nic.flows() > 0)
        status.set_nics_probing(status.nics_probing() + 1);
      if (const auto history = evidence.nics().find(*port); history != evidence.nics().end()) {
        nic.set_timestamps(plain(wire::NicReport::Timestamps_Name(history->second.timestamps)));
      }
    }
  }
}

void add_flows(const Evidence& evidence, api::Status& status) {
  Tally probes;
  Tally excused;
  for (const auto& [id, flow] : evidence.flows()) {
    probes.sent += flow.delivered(evidence.window());
    for (const FlowHistory::Loss& loss : flow.losses())
      (loss.direction ? probes : excused) += {1, 1};
    for (const FlowHistory::Delivery& delivery : flow.deliveries())
      excused.lost += delivery.excused;
    if (flow.retired_at) continue;
    status.set_flows(status.flows() + 1);
    if (flow.paths(Direction::kForward, evidence.routes()).exact() &&
        flow.paths(Direction::kReverse, evidence.routes()).exact()) {
      status.set_flows_traced(status.flows_traced() + 1);
    }
  }
  status.set_probes_sent(probes.whole_sent());
  status.set_probes_lost(probes.whole_lost());
  status.set_probes_excused(excused.whole_lost());
}

}  // namespace

api::Status describe_status(const Evidence& evidence, const std::vector<api::Incident>& open,
                            const std::optional<std::string>& stale) {
  const Topology& topology = evidence.topology();
  api::Status status;
  if (evidence.now() != Time()) *status.mutable_evidence_at() = to_timestamp(evidence.now());
  status.mutable_open_incidents()->Add(open.begin(), open.end());
  status.set_hosts(topology.host_count());
  status.set_nics(static_cast<uint32_t>(topology.nics().size()));
  const api::Coverage coverage = describe_coverage(evidence);
  status.set_links(coverage.links());
  status.set_links_covered(coverage.links_covered());
  status.set_window_seconds(coverage.window_seconds());
  add_agents(evidence, status);
  add_flows(evidence, status);

  if (!open.empty()) {
    status.set_verdict("incidents");
  } else if (stale || status.probes_sent() == 0) {
    status.set_verdict("unknown");
  } else if (status.probes_lost() >=
             std::max(kFewestNotableLosses, kNotableLoss * status.probes_sent())) {
    status.set_verdict("unexplained_loss");
  } else {
    status.set_verdict("no_fault_found");
  }
  if (stale) status.add_warnings(*stale);
  if (status.has_evidence_at()) add_warnings(evidence, status);
  return status;
}

}  // namespace fabricscope::analyzer
