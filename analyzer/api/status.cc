#include "analyzer/api/status.h"

#include <algorithm>

#include "analyzer/api/counter_sources.h"
#include "analyzer/api/coverage.h"
#include "analyzer/api/discovery.h"
#include "analyzer/api/warnings.h"
#include "analyzer/topology/shape.h"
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
  const bool idle = !agent.host && agent.registration.switches().empty();
  if (idle && !evidence.topology().discovered()) return "not_in_topology";
  if (agent.stopped) return "stopped";
  if (!evidence.is_heard(agent)) return "silent";
  if (agent.registration.paused()) return "paused";
  return idle ? "no_peer_yet" : "reporting";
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
  std::vector<uint32_t> flows_from(topology.link_count());
  evidence.flows().each_flow([&](FlowSlot slot, const HostProbes::Current& /*current*/) {
    ++flows_from[index(evidence.flows().flow(slot).src())];
  });
  for (const auto& [name, agent] : evidence.agents()) {
    api::AgentStatus& entry = *status.add_agents();
    entry.set_name(name);
    entry.set_state(state_of(evidence, agent));
    entry.set_version(printable(agent.registration.software_version()));
    *entry.mutable_last_heard_at() = to_timestamp(agent.last_heard);
    const bool reporting =
        agent.host && (entry.state() == "reporting" || entry.state() == "paused");
    if (reporting) status.set_hosts_reporting(status.hosts_reporting() + 1);
    for (const wire::Nic& registered : agent.registration.nics()) {
      api::NicStatus& nic = *entry.add_nics() = describe_nic(registered);
      const auto port = agent.host ? topology.find_port(*agent.host, nic.port()) : std::nullopt;
      if (!port) continue;
      nic.set_flows(flows_from[index(*port)]);
      if (reporting && nic.up() && nic.flows() > 0)
        status.set_nics_probing(status.nics_probing() + 1);
      nic.set_timestamps(plain(wire::NicReport::Timestamps_Name(evidence.nic(*port).timestamps)));
    }
  }
}

void add_flows(const Evidence& evidence, api::Status& status) {
  const FlowTable& flows = evidence.flows();
  const FlowTable::Totals totals = flows.totals(evidence.view_window().from);
  Tally probes{totals.delivered, 0};
  Tally excused{0, totals.excused};
  for (const auto& [slot, losses] : flows.losses()) {
    for (const Loss& loss : losses.all()) {
      if (loss.sent_at >= evidence.view_window().from)
        (loss.direction ? probes : excused) += {1, 1};
    }
  }
  flows.each_flow([&](FlowSlot slot, const HostProbes::Current& /*current*/) {
    status.set_flows(status.flows() + 1);
    if (flows.legs().path(leg_of(slot, Direction::kForward)).exact() &&
        flows.legs().path(leg_of(slot, Direction::kReverse)).exact()) {
      status.set_flows_traced(status.flows_traced() + 1);
    }
  });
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
  for (const api::Incident& it : open)
    *(it.has_silenced_by() ? status.add_silenced_incidents() : status.add_open_incidents()) = it;
  status.set_hosts(topology.host_count());
  status.set_nics(static_cast<uint32_t>(topology.nics().size()));
  status.set_links(topology.link_count());
  status.set_links_covered(count_covered_links(evidence));
  status.set_window_seconds(static_cast<uint32_t>(Evidence::kViewWindow / 1s));
  add_agents(evidence, status);
  add_flows(evidence, status);
  add_counter_sources(evidence, status);
  *status.mutable_makeup() = makeup_of(topology);
  status.set_nics_without_peer(static_cast<uint32_t>(find_peerless_nics(evidence).size()));
  for (std::string& note : notes_on_topology(evidence)) status.add_notes(std::move(note));

  // Bursts on the flows that are well would otherwise hide the loss of one that is not.
  const double routine_probes =
      status.probes_sent() - evidence.flows().totals(evidence.view_window().from).burst_probes;
  const bool is_paused = status.nics_probing() == 0 &&
                         std::any_of(status.agents().begin(), status.agents().end(),
                                     [](const auto& it) { return it.state() == "paused"; });
  if (!status.open_incidents().empty()) {
    status.set_verdict("incidents");
  } else if (stale || is_paused || status.probes_sent() == 0) {
    status.set_verdict("unknown");
  } else if (!open.empty()) {
    status.set_verdict("maintenance");
  } else if (status.probes_lost() >=
             std::max(kFewestNotableLosses, kNotableLoss * routine_probes)) {
    status.set_verdict("unexplained_loss");
  } else {
    status.set_verdict("no_fault_found");
  }
  if (stale) status.add_warnings(*stale);
  if (status.has_evidence_at()) add_warnings(evidence, status);
  return status;
}

}  // namespace fabricscope::analyzer
