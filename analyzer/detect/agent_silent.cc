#include "analyzer/detect/agent_silent.h"

#include <algorithm>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// An agent may have outlived its last report by a reporting interval.
constexpr Duration kLastGasp = 12s;
// Being heard this long after it came back takes a second report.
constexpr Duration kSteadyFor = 5s;

// Probes to the host's NICs since it fell silent; `lost` counts the unanswered.
Tally probes_to(const Evidence& evidence, const AgentHistory& agent) {
  const Interval since{agent.last_heard + kLastGasp, evidence.now()};
  const FlowTable& flows = evidence.flows();
  Tally tally;
  for (const Crossing& it :
       Component{Component::Kind::kHostInbound, number(*agent.host)}.crossings(flows.legs())) {
    if (leg_direction(it.leg) != Direction::kForward) continue;
    tally.sent += flows.delivered(slot_of(it.leg), since);
    const FlowLosses* losses = flows.losses_of(slot_of(it.leg));
    if (losses == nullptr) continue;
    for (const Loss& loss : losses->all()) {
      if (since.contains(loss.sent_at)) tally += {1, 1};
    }
  }
  return tally;
}

Finding describe(const Evidence& evidence, const AgentHistory& agent) {
  const std::string& host = evidence.topology().device(*agent.host).name;
  Finding finding{.seen = {agent.last_heard, evidence.now()}, .subjects = {host}};
  api::Incident& incident = finding.description;
  incident.set_kind("agent_silent");
  incident.set_base_severity(agent.stopped ? "info" : "ticket");
  finding.add_suspect("host", host, 1);
  finding.add_evidence("silence", fmt::format("The collector last heard from it at {}.",
                                              format_time(agent.last_heard)));
  const Tally peers = probes_to(evidence, agent);
  const bool answers = peers.whole_sent() > peers.whole_lost();
  if (peers.whole_sent() > 0) {
    finding.add_evidence("peers",
                         fmt::format("Since then it has answered {} of {} from other hosts.",
                                     format_count(peers.whole_sent() - peers.whole_lost()),
                                     count_of(peers.whole_sent(), "probe")),
                         peers);
  }
  if (agent.stopped) {
    incident.set_summary(fmt::format("The agent on {} was stopped and has not come back", host));
    incident.set_advice(
        fmt::format("Start fabricscope-agent on {}{}. Until then its links are not probed.", host,
                    evidence.topology().discovered()
                        ? ", unless it is gone for good"
                        : ", or take the host out of the topology if it is gone for good"));
  } else if (answers) {
    incident.set_summary(fmt::format("The agent on {} answers probes but does not report", host));
    incident.set_advice(fmt::format(
        "The host and its fabric links work. Check the way from {} to the collector; the agent's "
        "log says why it cannot report.",
        host));
  } else {
    incident.set_summary(fmt::format("The agent on {} has stopped reporting", host));
    incident.set_advice(fmt::format(
        "Check that {} is up and that fabricscope-agent runs on it. Probes to a silent host are "
        "not held against the network, and its links are not covered until it is back.",
        host));
  }
  return finding;
}

bool has_peer_evidence(const api::Incident& incident) {
  return std::any_of(incident.evidence().begin(), incident.evidence().end(),
                     [](const api::Evidence& it) { return it.type() == "peers" && it.sent() > 0; });
}

}  // namespace

std::vector<Finding> AgentSilentDetector::detect(const Evidence& evidence) {
  std::vector<Finding> findings;
  for (const AgentHistory* agent : evidence.agents_by_device()) {
    if (agent != nullptr && evidence.silence(*agent) >= kSilentAfter) {
      findings.push_back(describe(evidence, *agent));
    }
  }
  return findings;
}

// The collector soon stops sending probes to a silent host, so the first account is the fullest.
bool AgentSilentDetector::revise(const Evidence& evidence, const stored::Tracked& open,
                                 Finding& finding) const {
  const bool same_silence = from_micros(open.last_found_us()) + kSteadyFor > evidence.now();
  if (same_silence && has_peer_evidence(open.incident())) finding.description = open.incident();
  return true;
}

std::optional<std::string> AgentSilentDetector::recovered(const Evidence& evidence,
                                                          stored::Tracked& tracked) const {
  const std::string& host = tracked.subjects(0);
  if (!evidence.topology().find_host(host)) return "the host is no longer in the topology";
  const auto agent = evidence.agents().find(host);
  if (agent == evidence.agents().end() || agent->second.stopped ||
      agent->second.last_heard < from_micros(tracked.last_found_us()) + kSteadyFor) {
    return std::nullopt;
  }
  return "the agent is reporting again";
}

}  // namespace fabricscope::analyzer
