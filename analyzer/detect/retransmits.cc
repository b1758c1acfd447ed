#include "analyzer/detect/retransmits.h"

#include <algorithm>

#include "analyzer/counters/damage.h"
#include "analyzer/detect/suspects.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// A sender alone says only that the loss is somewhere on the way to its peers, or back.
constexpr double kOwnLinkChance = 0.5;

std::optional<double> gaps_in(const Period& period) {
  return period.count(Metric::RX_OUT_OF_SEQUENCE);
}

// Where no receiver tells, senders under one leaf have at most that in common.
std::vector<RetryGroup> group_by_leaf(const Topology& topology,
                                      const std::vector<RetryWitness>& senders) {
  std::map<DeviceId, RetryGroup> by_leaf;
  for (const RetryWitness& it : senders)
    by_leaf[topology.owner(far_end(it.nic))].senders.push_back(it);
  std::vector<RetryGroup> groups;
  for (auto& [leaf, group] : by_leaf) {
    std::vector<LinkId> links;
    for (const PortId port : topology.device(leaf).ports) {
      if (!topology.is_nic(far_end(port))) links.push_back(link_from(port));
    }
    if (group.senders.size() == 1 || links.empty()) {
      links.clear();
      for (const RetryWitness& it : group.senders) links.push_back(link_from(it.nic));
    }
    for (const LinkId link : links)
      group.links.emplace_back(link, kOwnLinkChance / static_cast<double>(links.size()));
    groups.push_back(std::move(group));
  }
  return groups;
}

// A link among the suspects that counts enough drops of its own is the one.
std::optional<std::string> narrow_by_drops(const Evidence& evidence, RetryGroup& group) {
  const Interval seen = group.seen();
  for (const auto& [link, chance] : group.links) {
    const LinkCounters counters(evidence, link);
    const Damage damage = damage_on(evidence, link, seen);
    const double drops = (damage.is_the_cables() ? damage.errors.total : 0) +
                         counters.sender_discards(seen).total +
                         counters.receiver_discards(seen).total;
    if (drops < group.sender_events() / 2) continue;
    std::string text = fmt::format("The ends of {} counted {} errors and discards in that time.",
                                   evidence.topology().link_name(link), format_amount(drops));
    group.links = {{link, SuspectOptions().clear_confidence}};
    return text;
  }
  return std::nullopt;
}

std::string names_with_counts(const Topology& topology,
                              const std::vector<RetryWitness>& witnesses) {
  std::vector<std::string> names;
  names.reserve(witnesses.size());
  for (const RetryWitness& it : witnesses)
    names.push_back(
        fmt::format("{} ({})", topology.port_name(it.nic), format_amount(it.events.total)));
  return list_of(names);
}

Finding describe_retries(const Evidence& evidence, RetryGroup group) {
  const Topology& topology = evidence.topology();
  const auto drops = narrow_by_drops(evidence, group);
  std::vector<Candidate> candidates;
  candidates.reserve(group.links.size());
  for (const auto& [link, chance] : group.links)
    candidates.push_back({.component = Component::link(link), .confidence = chance});
  Finding finding{.seen = group.seen()};
  const bool clear = add_suspects(topology, candidates, {}, finding);
  finding.confirm_for = {};

  double packets = 0;
  for (const RetryWitness& it : group.senders) packets += it.packets;
  const double ratio = packets > group.sender_events() ? group.sender_events() / packets : 0;
  if (ratio > 0) finding.description.set_loss_ratio(round_to_digits(ratio, 2));
  finding.describe("packet_loss", "ticket",
                   fmt::format("Faint loss, seen in retransmissions, {}", where(finding, clear)),
                   clear ? "Probes do not see this loss, and jobs are paying for it. Read the drop "
                           "reasons at both ends of the link."
                         : "Probes do not see this loss, and counters cannot tell these suspects "
                           "apart, so replace nothing yet. `fabricscope top` and "
                           "`fabricscope port` show errors, corrections and light along the way, "
                           "and `fabricscope check --seconds 60` between "
                           "these hosts probes it harder.");
  finding.add_evidence(
      "retransmits",
      fmt::format("Retransmissions and timeouts in {}{}: {}.",
                  format_duration(finding.seen.length()),
                  ratio > 0 ? fmt::format(", one for every {} packets",
                                          format_amount(round_to_digits(1 / ratio, 2)))
                            : "",
                  names_with_counts(topology, group.senders)));
  finding.add_evidence("gaps", group.receivers.empty()
                                   ? "No NIC tells of gaps in what it received, so the loss may be "
                                     "anywhere on the way to their peers."
                                   : fmt::format("Gaps in what was received: {}.",
                                                 names_with_counts(topology, group.receivers)));
  if (drops) finding.add_evidence("discards", *drops);
  for (const RetryWitness& it : group.senders) {
    const PortHistory& nic = *evidence.ports().find(it.nic);
    finding.add_gauge(topology, it.nic,
                      nic.has(Metric::RETRANSMITS)    ? Metric::RETRANSMITS
                      : nic.has(Metric::ACK_TIMEOUTS) ? Metric::ACK_TIMEOUTS
                                                      : Metric::RX_SEQUENCE_NAKS);
  }
  return finding;
}

}  // namespace

std::optional<double> resends_in(const Period& period) {
  const auto naks = period.count(Metric::RX_SEQUENCE_NAKS);
  const auto timeouts = period.count(Metric::ACK_TIMEOUTS);
  const auto causes =
      naks || timeouts ? std::optional(naks.value_or(0) + timeouts.value_or(0)) : std::nullopt;
  return std::max(period.count(Metric::RETRANSMITS), causes);
}

void RetransmitDetector::recall(const Evidence& evidence, const Memory& memory) {
  CounterDetector::recall(evidence, memory);
  faulty_.clear();
  if (evidence.ports().showing(PortTable::Sign::kRetries).empty()) return;
  for (const auto* list : {&memory.ended, &memory.tracked}) {
    for (const stored::Tracked& it : *list) {
      const std::string& kind = it.incident().kind();
      if (gives_way(it) || it.incident().id().empty() || kind == "misconfiguration" ||
          kind == "miscabling" || kind == "agent_silent" || kind == "host_stall")
        continue;
      for (const auto* names : {&it.subjects(), &it.covers(), &it.companions()}) {
        for (const std::string& place : *names) faulty_[place] = it.incident().id();
      }
    }
  }
}

std::vector<RetryGroup> RetransmitDetector::find_groups(const Evidence& evidence) const {
  const Interval window{evidence.now() - options_.window, evidence.now()};
  const auto add = [&](std::vector<RetryWitness>& list, const RetryWitness& it) {
    if (it.events.periods >= options_.fewest_periods &&
        evidence.now() - it.events.seen.to <= kOngoingWithin &&
        it.events.total >= options_.least_ratio * it.packets) {
      list.push_back(it);
    }
  };
  std::vector<RetryWitness> senders;
  std::vector<RetryWitness> receivers;
  for (const auto& [nic, seen_at] : evidence.ports().showing(PortTable::Sign::kRetries)) {
    if (!evidence.topology().is_nic(nic)) continue;
    const LinkCounters counters(evidence, link_from(nic));
    const PortHistory& own = counters.sender();
    const double sent = own.total(Metric::TX_PACKETS, window);
    if (own.total(Metric::RETRIES_EXCEEDED, window) == 0 &&
        own.total(Metric::RX_CNPS, window) <= options_.congested_share * sent) {
      add(senders, {nic, counters.count_while_up(own, window, resends_in), sent});
    }
    add(receivers, {nic, counters.count_while_up(own, window, gaps_in),
                    own.total(Metric::RX_PACKETS, window)});
  }
  std::vector<RetryGroup> groups;
  if (receivers.empty()) {
    groups = group_by_leaf(evidence.topology(), senders);
    return groups.size() > options_.most_faults ? std::vector<RetryGroup>() : groups;
  }
  while (groups.size() < options_.most_faults) {
    auto group = take_retry_group(evidence.routes(), senders, receivers);
    if (!group) break;
    groups.push_back(std::move(*group));
  }
  // Trouble that so many links leave unexplained is the whole fabric's, as with lossy congestion.
  return groups.size() == options_.most_faults && !senders.empty() ? std::vector<RetryGroup>()
                                                                   : groups;
}

bool RetransmitDetector::is_explained(const Topology& topology, const RetryGroup& group) const {
  // With no receiver to go by, any such incident may lie on the way.
  if (group.receivers.empty() || faulty_.empty()) return !faulty_.empty();
  return std::any_of(group.links.begin(), group.links.end(), [&](const auto& it) {
    return faulty_.contains(topology.cable_name(it.first)) ||
           faulty_.contains(topology.device(topology.to_device(it.first)).name);
  });
}

std::vector<Finding> RetransmitDetector::find(const Evidence& evidence) {
  std::vector<Finding> findings;
  // Spraying reorders packets, and that is counted as gaps.
  if (evidence.last_tick().sprayed()) return findings;
  for (RetryGroup& group : find_groups(evidence)) {
    if (group.sender_events() < options_.fewest_events ||
        group.seen().length() < options_.lasting || is_explained(evidence.topology(), group))
      continue;
    findings.push_back(describe_retries(evidence, std::move(group)));
  }
  return findings;
}

std::optional<std::string> RetransmitDetector::part_of(const stored::Tracked& tracked) const {
  for (const std::string& it : tracked.subjects()) {
    if (const auto other = faulty_.find(it); other != faulty_.end()) return other->second;
  }
  return std::nullopt;
}

// The job may have ended, and that is as much as can be known.
std::optional<std::string> RetransmitDetector::why_over(const Evidence& evidence,
                                                        const Component& /*suspect*/,
                                                        const stored::Tracked& tracked) const {
  for (const PortId nic : gauged_ports(evidence.topology(), tracked)) {
    const LinkCounters counters(evidence, link_from(nic));
    const Count since = counters.count_while_up(
        counters.sender(), {evidence.now() - options_.window, evidence.now()}, resends_in);
    if (since.periods >= options_.fewest_periods) return std::nullopt;
  }
  return fmt::format("the retransmissions stopped {} ago, as they would also if the job had ended",
                     format_duration(options_.window));
}

}  // namespace fabricscope::analyzer
