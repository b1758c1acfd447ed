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
constexpr size_t kNamesInAWarning = 5;
constexpr size_t kMostCauses = 100;
// Each takes a look at the name of every host that has no agent.
constexpr int kMostNamesGuessed = 10;
// Beyond these, only a flow that has lost more than the last one is looked at.
constexpr size_t kMostPairsRanked = 20'000;

void check_hosts(const Evidence& evidence, Warnings& warnings) {
  std::vector<std::string> absent;
  const std::vector<Device>& devices = evidence.topology().devices();
  for (uint32_t id = 0; id < devices.size(); ++id) {
    if (devices[id].is_host && evidence.agent_on(DeviceId{id}) == nullptr)
      absent.push_back(devices[id].name);
  }
  int guessed = 0;
  const auto recent = [&](Time time) { return time >= evidence.view_window().from; };
  for (const auto& [name, agent] : evidence.agents()) {
    if (!agent.host && !agent.stopped && agent.registration.switches().empty() &&
        !evidence.topology().discovered()) {
      const std::string hint = ++guessed > kMostNamesGuessed ? "" : suggestion(name, absent);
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
      warnings.add("Reports from {} came late; they are diagnosed afterwards, at their own times.",
                   name);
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

void check_nic(const Evidence& evidence, PortId port, const wire::Nic& nic, Warnings& warnings) {
  const Topology& topology = evidence.topology();
  const auto warn = [&](const std::string& text) { warnings.add(text, topology.port_name(port)); };
  if (!nic.problem().empty()) return warn("Not probing from {}: " + printable(nic.problem()) + ".");
  if (const auto it = evidence.loops().problems().find(port);
      it != evidence.loops().problems().end())
    warn("Loop probes are missing from {}: " + printable(it->second) + ".");
  if (nic.traffic_class_guessed()) {
    warn(fmt::format(
        "The traffic class is a guess on {{}}, so probes may miss the jobs' "
        "queues; set {} in the agent's config.",
        nic.transport() == wire::TRANSPORT_INFINIBAND ? "service_level" : "traffic_class"));
  }
  const auto has_exact_paths = [&] {
    const auto& legs = evidence.legs().on(link_from(port));
    return std::any_of(legs.begin(), legs.end(), [&](LegId leg) {
      return evidence.flows().state(leg).traced_at != Time() && evidence.legs().path(leg).exact();
    });
  };
  if (nic.source_ports().rule() == wire::SourcePorts::RULE_UNKNOWN &&
      IpAddress::from_bytes(nic.endpoint().address()) && !is_on_stand_in(topology, far_end(port)) &&
      !has_exact_paths()) {
    warn(
        "Paths from {} cannot be pinned or traced, so loss between switches is only "
        "narrowed to a set of links.");
  }
  const NicHistory& history = evidence.nic(port);
  if (history.overran_at >= evidence.view_window().from)
    warn("The receive queue overflowed on {}; what it dropped is not held against the network.");
  Tally sends;
  for (const NicHistory::Sends& period : history.sends) sends += period.tally;
  if (sends.whole_lost() >= kFewestNotableRefusals)
    warn("Some probes could not be sent from {}: " + printable(history.send_error) + ".");
}

void check_traces(const Evidence& evidence, const std::set<PortId>& contradicted,
                  Warnings& warnings) {
  const Topology& topology = evidence.topology();
  for (const PortId sender : contradicted) {
    warnings.add(topology.discovered()
                     ? "Traces from {} do not fit what has been discovered so far."
                     : "Traces from {} contradict the topology; check its links and addresses.",
                 topology.port_name(sender));
  }
  for (const auto& [device, seen_at] : evidence.vague_switches()) {
    if (topology.device(device).is_stand_in()) continue;
    warnings.add(
        "Parallel cables into {} cannot be told apart, as traces are not answered from the ingress "
        "port; on Linux, set net.ipv4.icmp_errors_use_inbound_ifaddr=1.",
        topology.device(device).name);
  }
}

void check_counter_sources(const api::Status& status, Warnings& warnings) {
  for (const api::CounterSource& it : status.counter_sources()) {
    if (it.problem().empty()) continue;
    warnings.add(
        fmt::format("{} of {{}} are not being read: {}.",
                    it.state() == "partial" ? "Some counters" : "The counters", it.problem()),
        it.name());
  }
}

void add_collector_warnings(const wire::Tick& tick, api::Status& status) {
  if (tick.cut_off()) {
    status.add_warnings(
        "The collector hears almost no agents, so nobody is accused; check its network.");
  }
  if (!tick.topology_problem().empty()) {
    status.add_warnings(fmt::format(
        "The collector is keeping its earlier topology, as the file cannot be used: {}.",
        printable(tick.topology_problem())));
  }
  if (!tick.upkeep_problem().empty())
    status.add_warnings(fmt::format("The collector is {}.", printable(tick.upkeep_problem())));
  for (const std::string& text : tick.warnings()) status.add_warnings(printable(text));
}

// "from a to b (12), from c to d (9) and ..."
std::string worst_pairs(const Evidence& evidence) {
  std::map<std::pair<PortId, PortId>, uint32_t> losses;
  const FlowTable& flows = evidence.flows();
  size_t least_to_rank = 0;
  for (const auto& [slot, of_flow] : flows.losses()) {
    if (losses.size() >= kMostPairsRanked && of_flow.all().size() <= least_to_rank) continue;
    if (losses.size() >= kMostPairsRanked) least_to_rank = of_flow.all().size();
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

void Warnings::add(const std::string& text, const std::string& name) {
  if (!names_.contains(text)) {
    if (order_.size() == kMostCauses) {
      ++left_out_;
      return;
    }
    order_.push_back(text);
  }
  Names& names = names_[text];
  if (names.first.size() < kNamesInAWarning) {
    names.first.push_back(name);
  } else {
    ++names.more;
  }
}

void Warnings::write_to(api::Status& status) const {
  for (std::string text : order_) {
    auto [names, more] = names_.at(text);
    if (more > 0) names.push_back(format_count(more) + " more");
    status.add_warnings(text.replace(text.find("{}"), 2, list_of(names, names.size())));
  }
  if (left_out_ > 0)
    status.add_warnings(fmt::format("Left out: {}.", count_of(left_out_, "more such warning")));
}

void SurveyWarnings::add_nic(const Evidence& evidence, DeviceId host, const wire::Nic& nic,
                             std::optional<PortId> port) {
  static const std::string kUsesUdp =
      "UDP is in use on {}, which cannot probe the NICs that use verbs; "
      "`fabricscope status --nics` says why.";
  const auto name = [&] { return evidence.topology().device(host).name + ":" + nic.port(); };
  if (port) {
    check_nic(evidence, *port, nic, of_nics_);
  } else if (!evidence.topology().discovered()) {
    of_nics_.add("The topology has no link for {}, so it is not probed.", name());
  }
  if (!nic.problem().empty() || nic.transport() == wire::TRANSPORT_UNSPECIFIED) return;
  if (nic.transport() == wire::TRANSPORT_UDP) return of_udp_.add(kUsesUdp, name());
  has_verbs_ = true;
}

void SurveyWarnings::add_port(const Evidence& evidence, PortId port) {
  const PortHistory* history = evidence.ports().current(port);
  if (history == nullptr || history->saturated() == 0) return;
  for (const MetricInfo& it : all_metrics()) {
    if (!it.is_trouble || (history->saturated() & bit_of(it.id)) == 0) continue;
    of_ports_.add(
        fmt::format(
            "On {{}}, {} is stuck at its ceiling, so more would go unseen; note it and clear it.",
            name_of(it.id)),
        evidence.topology().port_name(port));
  }
}

void SurveyWarnings::write_to(const Evidence& evidence, api::Status& status) const {
  Warnings of_discovery;
  check_discovery(evidence, of_discovery);
  of_discovery.write_to(status);
  of_nics_.write_to(status);
  if (has_verbs_) of_udp_.write_to(status);
  Warnings others;
  check_traces(evidence, contradicted_, others);
  check_counter_sources(status, others);
  others.write_to(status);
  of_ports_.write_to(status);
}

void add_warnings(const Evidence& evidence, const api::Status& surveyed, api::Status& status) {
  if (status.nics() == 0 && !evidence.topology().discovered()) {
    status.add_warnings(
        "The topology has no NIC to probe; add some, or leave out --topology to have them "
        "discovered.");
  } else if (status.nics() == 0 && evidence.agents().empty()) {
    status.add_warnings("No agent has registered; start fabricscope-agent on two hosts or more.");
  }
  add_collector_warnings(evidence.last_tick(), status);
  Warnings of_hosts;
  check_hosts(evidence, of_hosts);
  of_hosts.write_to(status);
  status.mutable_warnings()->MergeFrom(surveyed.warnings());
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
