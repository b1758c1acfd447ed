#include "analyzer/api/status.h"

#include <algorithm>

#include "analyzer/api/discovery.h"
#include "analyzer/circuits/pods.h"
#include "analyzer/topology/shape.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// Stray loss is normal. This much, with nothing to blame, is not a clean bill of health.
constexpr double kNotableLoss = 1e-3;
constexpr double kFewestNotableLosses = 10;
constexpr size_t kMostSourcesListed = 256;
// Of the log's time. Steps stop while the log is read back after a restart.
constexpr Duration kSurveyKeptFor = 2min;

// "RULE_FLOW_LABEL" becomes "flow_label".
std::string plain(const std::string& enumerator) {
  std::string word = enumerator.substr(enumerator.find('_') + 1);
  std::transform(word.begin(), word.end(), word.begin(),
                 [](char c) { return static_cast<char>(std::tolower(c)); });
  return word == "unspecified" ? "" : word;
}

std::string_view state_of(const Evidence& evidence, const AgentHistory& agent) {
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

void describe_agent(const Evidence& evidence, const std::string& name, const AgentHistory& agent,
                    api::AgentStatus& entry) {
  entry.set_name(name);
  entry.set_state(std::string(state_of(evidence, agent)));
  entry.set_version(printable(agent.registration.software_version()));
  *entry.mutable_last_heard_at() = to_timestamp(agent.last_heard);
  std::map<PortId, uint32_t> flows_from;
  if (agent.host) {
    evidence.flows().each_flow_of(*agent.host, [&](FlowSlot slot, const auto& /*current*/) {
      ++flows_from[evidence.flows().flow(slot).src()];
    });
  }
  for (const wire::Nic& registered : agent.registration.nics()) {
    api::NicStatus& nic = *entry.add_nics() = describe_nic(registered);
    const auto port =
        agent.host ? evidence.topology().find_port(*agent.host, nic.port()) : std::nullopt;
    if (!port) continue;
    nic.set_flows(flows_from[*port]);
    nic.set_timestamps(plain(wire::NicReport::Timestamps_Name(evidence.nic(*port).timestamps)));
  }
}

// Returns whether any is paused.
bool add_agents(const Evidence& evidence, const AgentChoice& choice, api::Status& status) {
  std::set<std::string> asked;
  for (const std::string& it : choice.hosts) asked.insert(evidence.topology().host_name(it));
  using Entry = std::pair<const std::string, AgentHistory>;
  std::vector<const Entry*> listed;
  std::vector<const Entry*> usual;
  bool is_any_paused = false;
  for (const Entry& it : evidence.agents()) {
    const std::string_view state = state_of(evidence, it.second);
    is_any_paused |= state == "paused";
    if (it.second.host && (state == "reporting" || state == "paused"))
      status.set_hosts_reporting(status.hosts_reporting() + 1);
    if (asked.empty() || asked.contains(it.first))
      (state == "reporting" ? usual : listed).push_back(&it);
  }
  listed.insert(listed.end(), usual.begin(), usual.end());
  if (listed.size() > choice.most) {
    status.add_notes(
        fmt::format("The list of agents has {} of the {}, those in trouble first; `fabricscope "
                    "status --nics HOST...` lists others.",
                    format_count(choice.most), format_count(listed.size())));
    listed.resize(choice.most);
  }
  std::ranges::sort(listed, [](const Entry* a, const Entry* b) { return a->first < b->first; });
  for (const Entry* it : listed)
    describe_agent(evidence, it->first, it->second, *status.add_agents());
  return is_any_paused;
}

void add_probes(const Evidence& evidence, api::Status& status) {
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
  status.set_probes_sent(probes.whole_sent());
  status.set_probes_lost(probes.whole_lost());
  status.set_probes_excused(excused.whole_lost());
  if (evidence.loops().planes().count() == 0) return;
  status.set_loop_probes_returned(static_cast<uint32_t>(std::min<uint64_t>(
      evidence.loops().delivered_since(evidence.view_window().from), UINT32_MAX)));
}

void keep_sources_in_trouble(api::Status& status) {
  auto& sources = *status.mutable_counter_sources();
  const int more = sources.size() - static_cast<int>(kMostSourcesListed);
  if (more <= 0) return;
  status.add_notes(fmt::format(
      "`status --counters` and --json list {} of the {} of counters, those in trouble first.",
      format_count(kMostSourcesListed), count_of(sources.size(), "source")));
  std::stable_partition(sources.pointer_begin(), sources.pointer_end(),
                        [](const api::CounterSource* it) { return it->state() != "ok"; });
  sources.DeleteSubrange(kMostSourcesListed, more);
}

api::Status survey_at_once(const Evidence& evidence) {
  StatusSurvey survey(evidence);
  survey.advance(evidence, SIZE_MAX);
  return survey.conclude(evidence);
}

const char* verdict_of(const Evidence& evidence, const api::Status& status, bool is_blind) {
  if (!status.open_incidents().empty()) return "incidents";
  if (is_blind || evidence.last_tick().cut_off() ||
      (status.probes_sent() == 0 && status.loop_probes_returned() == 0))
    return "unknown";
  if (!status.silenced_incidents().empty()) return "maintenance";
  // Bursts on the flows that are well would otherwise hide the loss of one that is not.
  const double routine_probes =
      status.probes_sent() - evidence.flows().totals(evidence.view_window().from).burst_probes;
  return status.probes_lost() >= std::max(kFewestNotableLosses, kNotableLoss * routine_probes)
             ? "unexplained_loss"
             : "no_fault_found";
}

}  // namespace

StatusSurvey::StatusSurvey(const Evidence& evidence)
    : edition_(Edition::of(evidence)),
      devices_(evidence.topology().devices().size()),
      covered_(evidence.topology().link_count()),
      probing_(covered_) {}

size_t StatusSurvey::work_of(const Evidence& evidence) {
  return evidence.legs().count() / 2 + evidence.topology().link_count();
}

void StatusSurvey::look_at_flows(const Evidence& evidence, DeviceId host) {
  const FlowTable& flows = evidence.flows();
  const Interval window = evidence.view_window();
  flows.each_flow_of(host, [&](FlowSlot slot, const HostProbes::Current& /*current*/) {
    prefetch(flows.flow(slot));
    for (const Direction it : kDirections) prefetch(flows.legs().path(leg_of(slot, it)));
  });
  flows.each_flow_of(host, [&](FlowSlot slot, const HostProbes::Current& current) {
    probing_[index(flows.flow(slot).src())] = true;
    bool is_traced = true;
    for (const Direction direction : kDirections) {
      const LegId leg = leg_of(slot, direction);
      const Path& path = flows.legs().path(leg);
      is_traced &= path.exact();
      if (flows.state(leg).contradicted) warnings_.add_contradicted_trace(flows.sender(leg));
      if (current.delivered_at >= window.from || flows.tally(leg, window).sent > 0)
        path.each_link([&](LinkId link) { covered_[index(link)] = true; });
    }
    ++flows_;
    flows_traced_ += is_traced ? 1 : 0;
  });
}

void StatusSurvey::look_at_nics(const Evidence& evidence, DeviceId host) {
  const AgentHistory* agent = evidence.agent_on(host);
  const std::string_view state = agent == nullptr ? "" : state_of(evidence, *agent);
  if (agent == nullptr || (state != "reporting" && state != "paused")) return;
  for (const wire::Nic& nic : agent->registration.nics()) {
    const auto port = evidence.topology().find_port(host, nic.port());
    if (port && nic.problem().empty() && probing_[index(*port)]) ++nics_probing_;
    if (state == "reporting") warnings_.add_nic(evidence, host, nic, port);
  }
}

void StatusSurvey::advance(const Evidence& evidence, size_t work) {
  for (size_t done = 0; done < work && !has_seen_all(); ++next_device_) {
    const DeviceId device{next_device_};
    look_at_flows(evidence, device);
    const std::vector<PortId>& ports = evidence.topology().device(device).ports;
    for (const PortId port : ports) {
      warnings_.add_port(evidence, port);
      if (evidence.loops().is_probed(port))
        covered_[index(link_from(port))] = probing_[index(port)] = true;
    }
    look_at_nics(evidence, device);
    sources_.add_device(evidence, device);
    done += evidence.flows().probes_of(device).current.size() + ports.size();
  }
}

api::Status StatusSurvey::conclude(const Evidence& evidence) const {
  api::Status status;
  status.set_nics_probing(nics_probing_);
  status.set_links_covered(
      static_cast<uint32_t>(std::count(covered_.begin(), covered_.end(), true)));
  status.set_flows(flows_);
  status.set_flows_traced(flows_traced_);
  *status.mutable_makeup() = makeup_of(evidence.topology());
  status.set_nics_without_peer(static_cast<uint32_t>(find_peerless_nics(evidence).size()));
  for (std::string& note : notes_on_topology(evidence)) status.add_notes(std::move(note));
  sources_.write_to(evidence, status);
  warnings_.write_to(evidence, status);
  if (const auto pods = circuits::Pods::of(evidence.topology());
      !pods && evidence.topology().has_circuits())
    status.add_warnings(
        fmt::format("Routing polarization is not looked for, as {}.", pods.error().message));
  keep_sources_in_trouble(status);
  return status;
}

bool StatusKeeper::has_survey_of(const Evidence& evidence) const {
  return last_.edition == Edition::of(evidence) &&
         std::chrono::abs(evidence.now() - last_.ended) <= kSurveyKeptFor;
}

bool StatusKeeper::is_ready(const Evidence& evidence) const {
  return is_small(evidence) || has_survey_of(evidence);
}

bool StatusKeeper::step(const Evidence& evidence) {
  if (is_small(evidence)) {
    under_way_.reset();
  } else if (!under_way_ || under_way_->edition() != Edition::of(evidence)) {
    under_way_.emplace(evidence);
    began_ = evidence.now();
  } else if (!under_way_->has_seen_all()) {
    // One that is only just large is not worth the whole of that work on every tick.
    under_way_->advance(
        evidence, std::max(work_at_once_ / 10, StatusSurvey::work_of(evidence) / kSurveyTicks + 1));
  } else {
    last_ = {under_way_->edition(), began_, evidence.now(), under_way_->conclude(evidence)};
    under_way_.reset();
  }
  return is_ready(evidence);
}

api::Status StatusKeeper::describe(const Evidence& evidence, const std::vector<api::Incident>& open,
                                   const std::optional<std::string>& stale,
                                   const AgentChoice& agents) const {
  const bool is_kept = !is_small(evidence) && has_survey_of(evidence);
  api::Status status = is_kept ? last_.figures : survey_at_once(evidence);
  api::Status surveyed;
  surveyed.mutable_warnings()->Swap(status.mutable_warnings());
  if (is_kept && evidence.now() > last_.began) {
    status.add_notes(fmt::format("NICs, links, flows and counters were counted over the last {}.",
                                 format_duration(evidence.now() - last_.began)));
  }
  const Topology& topology = evidence.topology();
  if (evidence.now() != Time()) *status.mutable_evidence_at() = to_timestamp(evidence.now());
  for (const api::Incident& it : open)
    *(it.has_silenced_by() ? status.add_silenced_incidents() : status.add_open_incidents()) = it;
  status.set_hosts(topology.host_count());
  status.set_nics(static_cast<uint32_t>(topology.nics().size()));
  status.set_links(topology.link_count());
  status.set_window_seconds(static_cast<uint32_t>(Evidence::kViewWindow / 1s));
  const bool is_paused = add_agents(evidence, agents, status) && status.nics_probing() == 0;
  add_probes(evidence, status);
  status.set_verdict(verdict_of(evidence, status, stale || is_paused));
  if (stale) status.add_warnings(*stale);
  if (status.has_evidence_at()) add_warnings(evidence, surveyed, status);
  return status;
}

}  // namespace fabricscope::analyzer
