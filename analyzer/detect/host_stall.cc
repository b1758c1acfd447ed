#include "analyzer/detect/host_stall.h"

#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {

std::vector<Finding> HostStallDetector::detect(const Evidence& evidence) {
  std::vector<Finding> findings;
  for (const AgentHistory* known : evidence.agents_by_device()) {
    if (known == nullptr || known->stalls.empty()) continue;
    const AgentHistory& agent = *known;
    if (evidence.now() - agent.stalls.back().until > options_.current_for) continue;
    uint32_t count = 0;
    Duration total{};
    for (const AgentHistory::Stalls& it : agent.stalls) {
      count += it.count;
      total += it.total;
    }
    const bool repeated = count >= options_.fewest_stalls;
    if (!repeated && total < options_.least_stalled) continue;

    const std::string& host = evidence.topology().device(*agent.host).name;
    const AgentHistory::Stalls& first = agent.stalls.front();
    Finding& finding = findings.emplace_back(Finding{
        .seen = {first.until - first.total, agent.stalls.back().until}, .subjects = {host}});
    finding.describe(
        "host_stall", repeated ? "ticket" : "info",
        count == 1 ? fmt::format("The agent on {} did not run for {}", host, format_duration(total))
                   : fmt::format("The agent on {} stalled {} times, for {} in all", host, count,
                                 format_duration(total)),
        fmt::format("This is the host, not the network. Look on {} for memory pressure, CPU "
                    "throttling, a paused VM or container, and lock-ups in the kernel log.",
                    host));
    finding.add_suspect("host", host, 1);
    finding.add_evidence(
        "stall", fmt::format("By its own clock: {} in {}. The probes that it missed are not held "
                             "against the network.",
                             count_of(count, "stall"), format_duration(finding.seen.length())));
  }
  return findings;
}

std::optional<std::string> HostStallDetector::recovered(const Evidence& evidence,
                                                        stored::Tracked& tracked) const {
  const auto host = evidence.topology().find_host(tracked.subjects(0));
  if (!host) return "the host is no longer in the topology";
  const AgentHistory* agent = evidence.agent_on(*host);
  if (agent == nullptr) return std::nullopt;
  Time last_stall = from_timestamp(tracked.incident().last_seen_at());
  if (!agent->stalls.empty()) last_stall = std::max(last_stall, agent->stalls.back().until);
  if (agent->last_heard < last_stall + options_.quiet_for) return std::nullopt;
  return fmt::format("the agent has reported for {} without a stall",
                     format_duration(options_.quiet_for));
}

}  // namespace fabricscope::analyzer
