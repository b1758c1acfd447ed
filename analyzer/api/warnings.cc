#include "analyzer/api/warnings.h"

#include <algorithm>
#include <set>

#include "analyzer/api/discovery.h"
#include "analyzer/live_jobs/job_book.h"
#include "common/base/text.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

// A port that goes down refuses a few packets before it is closed.
constexpr uint32_t kFewestNotableRefusals = 10;
constexpr size_t kWorstPairsShown = 3;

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
  const auto recent = [&](Time time) { return time >= evidence.view_window().from; };
  for (const auto& [name, agent] : evidence.agents()) {
    if (!agent.host && !agent.stopped && agent.registration.switches().empty() &&
        !evidence.topology().discovered()) {
      const std::string hint = suggestion(name, absent);
      warnings.add("The topology has no host for the agent on {}, so it does not probe" +
                       (hint.empty() ? "; add the host, or give the agent --name." : hint),
                   name);
    }
    if (agent.registration.paused() && !agent.stopped)
      warnings.add("Probes are paused on {}; `fabricscope probes` says by whom.", name);
    if (!agent.stalls.empty() && recent(agent.stalls.back().until)) {
      warnings.add("The agent stalled on {}; what it missed is not held against the network.",
                   name);
    }
    if (recent(agent.unusable_report_at)) {
      warnings.add("Reports from {} came too late to be diagnosed; they are stored.", name);
    }
  }
  for (const std::string& name : absent) warnings.add("No agent has registered for {}.", name);
}

void check_discovery(const Evidence& evidence, Warnings& warnings) {
  if (!evidence.topology().discovered()) return;
  size_t probers = 0;
  for (const auto& [name, agent] : evidence.agents()) {
    if (agent.stopped || agent.registration.paused() || !evidence.is_heard(agent)) continue;
    if (!agent.registration.nics().empty()) {
      ++probers;
    } else if (agent.registration.switches().empty() &&
               evidence.now() - agent.nics_since >= kFindsAPeerWithin) {
      warnings.add("The agent on {} has found no fabric NIC; list them under `nics` in its config.",
                   name);
    }
  }
  for (const PeerlessNic& it : find_peerless_nics(evidence)) {
    if (!it.problem.empty()) {
      warnings.add("Not probing from {}: " + it.problem + ".", it.name);
    } else if (it.is_overdue && probers == 1) {
      warnings.add("There is no peer for {} to probe; start an agent on a second host.", it.name);
    } else if (it.is_overdue) {
      warnings.add(
          "No peer has been reached from {}. Check the routes to the other hosts' NICs, that "
          "firewalls pass the probe port, and that `nics` in the agent's config has only the "
          "fabric's.",
          it.name);
    }
  }
}

void check_nic(const Evidence& evidence, const std::string& host, const api::NicStatus& nic,
               Warnings& warnings) {
  const Topology& topology = evidence.topology();
  const std::string name = host + ":" + nic.port();
  const auto port = topology.find_port(*topology.find_host(host), nic.port());
  if (!port && topology.discovered()) return;
  if (!port) return warnings.add("The topology has no link for {}, so it is not probed.", name);
  if (!nic.up()) return warnings.add("Not probing from {}: " + nic.problem() + ".", name);
  if (nic.traffic_class_guessed()) {
    const bool infiniband = evidence.registered(*port)->transport() == wire::TRANSPORT_INFINIBAND;
    warnings.add(fmt::format("The traffic class is a guess on {{}}, so probes may miss the jobs' "
                             "queues; set {} in the agent's config.",
                             infiniband ? "service_level" : "traffic_class"),
                 name);
  }
  const auto has_exact_paths = [&] {
    const auto& legs = evidence.legs().on(link_from(*port));
    return std::any_of(legs.begin(), legs.end(), [&](LegId leg) {
      return evidence.flows().state(leg).traced_at != Time() && evidence.legs().path(leg).exact();
    });
  };
  if (nic.source_port_rule() == "unknown" && !is_on_stand_in(topology, far_end(*port)) &&
      !has_exact_paths()) {
    warnings.add(
        "Paths from {} cannot be pinned or traced, so loss between switches is only "
        "narrowed to a set of links.",
        name);
  }
  const NicHistory& history = evidence.nic(*port);
  if (history.overran_at >= evidence.view_window().from) {
    warnings.add(
        "The receive queue overflowed on {}; what it dropped is not held against the "
        "network.",
        name);
  }
  Tally sends;
  for (const NicHistory::Sends& period : history.sends) sends += period.tally;
  if (sends.whole_lost() >= kFewestNotableRefusals) {
    warnings.add("Some probes could not be sent from {}: " + printable(history.send_error) + ".",
                 name);
  }
}

void check_nics(const Evidence& evidence, const api::Status& status, Warnings& warnings) {
  std::map<std::string, std::vector<std::string>> by_transport;
  for (const api::AgentStatus& agent : status.agents()) {
    if (agent.state() != "reporting" || !evidence.topology().find_host(agent.name())) continue;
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
  const Topology& topology = evidence.topology();
  std::set<std::string> contradicted;
  const FlowTable& flows = evidence.flows();
  flows.each_flow([&](FlowSlot slot, const HostProbes::Current& /*current*/) {
    for (const Direction direction : kDirections) {
      const LegId leg = leg_of(slot, direction);
      if (flows.state(leg).contradicted) contradicted.insert(topology.port_name(flows.sender(leg)));
    }
  });
  for (const std::string& name : contradicted) {
    warnings.add(topology.discovered()
                     ? "Traces from {} do not fit what has been discovered so far."
                     : "Traces from {} contradict the topology; check its links and addresses.",
                 name);
  }
  for (const auto& [device, seen_at] : evidence.vague_switches()) {
    if (topology.device(device).is_stand_in()) continue;
    warnings.add(
        "Parallel cables into {} cannot be told apart, as traces are not answered from the ingress "
        "port; on Linux, set net.ipv4.icmp_errors_use_inbound_ifaddr=1.",
        topology.device(device).name);
  }
}

void check_counters(const Evidence& evidence, const api::Status& status, Warnings& warnings) {
  for (const api::CounterSource& it : status.counter_sources()) {
    if (it.problem().empty()) continue;
    warnings.add(
        fmt::format("{} of {{}} are not being read: {}.",
                    it.state() == "partial" ? "Some counters" : "The counters", it.problem()),
        it.name());
  }
  for (const PortId port : evidence.ports().known()) {
    const PortHistory* history = evidence.ports().current(port);
    if (history == nullptr || history->saturated() == 0) continue;
    for (const MetricInfo& it : all_metrics()) {
      if (!it.is_trouble || (history->saturated() & bit_of(it.id)) == 0) continue;
      warnings.add(
          fmt::format(
              "On {{}}, {} is stuck at its ceiling, so more would go unseen; note it and clear it.",
              name_of(it.id)),
          evidence.topology().port_name(port));
    }
  }
}

// "from a to b (12), from c to d (9) and ..."
std::string worst_pairs(const Evidence& evidence) {
  std::map<std::pair<PortId, PortId>, uint32_t> losses;
  const FlowTable& flows = evidence.flows();
  for (const auto& [slot, of_flow] : flows.losses()) {
    for (const Loss& loss : of_flow.all()) {
      if (!loss.direction || loss.sent_at < evidence.view_window().from) continue;
      const LegId leg = leg_of(slot, *loss.direction);
      ++losses[{flows.sender(leg), flows.receiver(leg)}];
    }
  }
  std::vector<std::pair<std::pair<PortId, PortId>, uint32_t>> ranked(losses.begin(), losses.end());
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<std::string> worst;
  for (const auto& [pair, lost] :
       std::span(ranked).first(std::min(ranked.size(), kWorstPairsShown))) {
    worst.push_back(fmt::format("from {} to {} ({})", evidence.topology().port_name(pair.first),
                                evidence.topology().port_name(pair.second), format_count(lost)));
  }
  return list_of(worst);
}

}  // namespace

void add_warnings(const Evidence& evidence, api::Status& status) {
  if (status.nics() == 0 && !evidence.topology().discovered()) {
    status.add_warnings(
        "The topology has no NIC to probe; add some, or leave out --topology to have them "
        "discovered.");
  } else if (status.nics() == 0 && status.agents().empty()) {
    status.add_warnings("No agent has registered; start fabricscope-agent on two hosts or more.");
  }
  if (const std::string& problem = evidence.last_tick().topology_problem(); !problem.empty()) {
    status.add_warnings(fmt::format(
        "The collector is keeping its earlier topology, as the file cannot be used: {}.",
        printable(problem)));
  }
  if (const std::string& problem = evidence.last_tick().upkeep_problem(); !problem.empty())
    status.add_warnings(fmt::format("The collector is {}.", printable(problem)));
  Warnings warnings;
  check_hosts(evidence, warnings);
  check_discovery(evidence, warnings);
  check_nics(evidence, status, warnings);
  check_traces(evidence, warnings);
  check_counters(evidence, status, warnings);
  warnings.write_to(status);
  for (std::string& text : evidence.jobs().warnings()) status.add_warnings(std::move(text));
  if (evidence.last_tick().sprayed()) {
    status.add_warnings(
        "Traces of one flow disagree, as under packet spraying or adaptive routing, so loss "
        "between switches is only narrowed to a set of links.");
  }
  if (status.links_covered() < status.links()) {
    status.add_warnings(
        fmt::format("No probe is known to cross {}; `fabricscope coverage` says why.",
                    count_of(status.links() - status.links_covered(), "link")));
  }
  if (status.verdict() == "unexplained_loss") {
    status.add_warnings(fmt::format(
        "{} of probes were lost, and no one component explains it so far. The worst hit are those "
        "{}; "
        "`fabricscope path` shows those flows.",
        format_percent(static_cast<double>(status.probes_lost()) / status.probes_sent()),
        worst_pairs(evidence)));
  }
}

}  // namespace fabricscope::analyzer
