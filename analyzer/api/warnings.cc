#include "analyzer/api/warnings.h"

#include <set>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// Stray loss is normal. This much, with nothing to blame, is worth a look.
constexpr double kNotableLoss = 1e-3;
constexpr uint32_t kFewestNotableLosses = 10;

// Gathers the names that share a cause, and keeps the causes in the order that they came.
class Warnings {
 public:
  // `text` has one "{}", for the names.
  void add(const std::string& text, const std::string& name) {
    if (!names_.contains(text)) order_.push_back(text);
    names_[text].push_back(name);
  }

  void write_to(api::Status& status) const {
    for (std::string text : order_) {
      const std::string names = list_of(names_.at(text));
      status.add_warnings(text.replace(text.find("{}"), 2, names));
    }
  }

 private:
  std::vector<std::string> order_;
  std::map<std::string, std::vector<std::string>> names_;
};

void check_hosts(const Evidence& evidence, Warnings& warnings) {
  std::vector<std::string> absent;
  for (const Device& device : evidence.topology().devices()) {
    if (device.is_host && !evidence.agents().contains(device.name)) absent.push_back(device.name);
  }
  const auto recent = [&](Time time) { return time >= evidence.window().from; };
  for (const auto& [name, agent] : evidence.agents()) {
    if (!agent.host && !agent.stopped) {
      const std::string hint = suggestion(name, absent);
      warnings.add("The topology has no host for the agent on {}, so it does not probe" +
                       (hint.empty() ? "; add the host, or give the agent --name." : hint),
                   name);
    }
    if (recent(agent.stalled_at)) {
      warnings.add("The agent stalled on {}; what it missed is not held against the network.",
                   name);
    }
    if (recent(agent.unusable_report_at)) {
      warnings.add("Reports from {} came too late to be diagnosed; they are stored.", name);
    }
  }
  for (const std::string& name : absent) warnings.add("No agent has registered for {}.", name);
}

void check_nic(const Evidence& evidence, const std::string& host, const api::NicStatus& nic,
               Warnings& warnings) {
  const Topology& topology = evidence.topology();
  const std::string name = host + ":" + nic.port();
  const auto port = topology.find_port(*topology.find_host(host), nic.port());
  if (!port) return warnings.add("The topology has no link for {}, so it is not probed.", name);
  if (!nic.up()) return warnings.add("Not probing from {}: " + nic.problem() + ".", name);
  if (nic.traffic_class_guessed()) {
    const bool infiniband = evidence.registered(*port)->transport() == wire::TRANSPORT_INFINIBAND;
    warnings.add(fmt::format("The traffic class is a guess on {{}}, so probes may miss the jobs' "
                             "queues; set {} in the agent's config.",
                             infiniband ? "service_level" : "traffic_class"),
                 name);
  }
  if (nic.source_port_rule() == "unknown") {
    warnings.add(
        "Paths from {} cannot be pinned or traced, so loss between switches is only "
        "narrowed to a set of links.",
        name);
  }
  const auto history = evidence.nics().find(*port);
  if (history == evidence.nics().end()) return;
  if (history->second.overran_at >= evidence.window().from) {
    warnings.add(
        "The receive queue overflowed on {}; what it dropped is not held against the "
        "network.",
        name);
  }
  Tally sends;
  for (const NicHistory::Sends& period : history->second.sends) sends += period.tally;
  if (sends.whole_lost() >= kFewestNotableLosses) {
    warnings.add(
        "Some probes could not be sent from {}: " + printable(history->second.send_error) + ".",
        name);
  }
}

void check_nics(const Evidence& evidence, const api::Status& status, Warnings& warnings) {
  std::map<std::string, std::vector<std::string>> by_transport;
  for (const api::AgentStatus& agent : status.agents()) {
    if (agent.state() != "reporting") continue;
    for (const api::NicStatus& nic : agent.nics()) {
      check_nic(evidence, agent.name(), nic, warnings);
      if (nic.up()) by_transport[nic.transport()].push_back(agent.name() + ":" + nic.port());
    }
  }
  if (!by_transport.contains("verbs")) return;
  for (const std::string& name : by_transport["udp"]) {
    warnings.add(
        "UDP is in use on {}, which cannot probe the NICs that use verbs; "
        "`fabricscope status --nics` says why.",
        name);
  }
}

void check_traces(const Evidence& evidence, Warnings& warnings) {
  std::set<std::string> routes;
  for (const auto& [id, flow] : evidence.flows()) {
    for (const Leg& leg : flow.flow().legs) {
      if (flow.retired_at || !leg.contradicts_topology()) continue;
      routes.insert(evidence.topology().port_name(leg.from));
    }
  }
  for (const std::string& name : routes) {
    warnings.add("Traces from {} contradict the topology; check its links and addresses.", name);
  }
}

}  // namespace

void add_warnings(const Evidence& evidence, api::Status& status) {
  if (status.nics() == 0) {
    status.add_warnings(
        "The topology has no NIC to probe; give the collector one with --topology.");
  }
  Warnings warnings;
  check_hosts(evidence, warnings);
  check_nics(evidence, status, warnings);
  check_traces(evidence, warnings);
  warnings.write_to(status);
  if (status.links_covered() < status.links()) {
    status.add_warnings(
        fmt::format("No probe is known to cross {}; `fabricscope coverage` says why.",
                    count_of(status.links() - status.links_covered(), "link")));
  }
  if (status.open_incidents().empty() && status.probes_lost() >= kFewestNotableLosses &&
      status.probes_lost() >= kNotableLoss * status.probes_sent()) {
    status.add_warnings(fmt::format(
        "{} of probes were lost, too briefly or too widely for any one component to be named.",
        format_percent(static_cast<double>(status.probes_lost()) / status.probes_sent())));
  }
}

}  // namespace fabricscope::analyzer
