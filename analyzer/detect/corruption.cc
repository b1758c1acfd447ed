#include "analyzer/detect/corruption.h"

#include "analyzer/detect/cable_signs.h"
#include "analyzer/detect/loss_cause.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// Enough packets to have had this many errors must cross it before it counts as mended.
constexpr double kErrorsSpared = 5;
// That a switch damages frames itself, and does not only pass them on.
constexpr double kSenderConfidence = 0.1;

using DamagedLink = std::pair<LinkId, Damage>;

bool keep_coming(const Count& errors, const CorruptionOptions& options) {
  return errors.total >= options.fewest_errors && errors.periods >= options.fewest_periods &&
         errors.apart >= kLongerThanABurst;
}

void add_error_gauge(const Evidence& evidence, LinkId link, const Damage& damage,
                     Finding& finding) {
  for (const Metric::Id metric : kErrorMetrics) {
    if (LinkCounters(evidence, link).receiver().total(metric, damage.errors.seen) > 0)
      return finding.add_gauge(evidence.topology(), to_port(link), metric);
  }
}

Finding describe_passed_on(const Evidence& evidence, std::span<const DamagedLink> links) {
  const Topology& topology = evidence.topology();
  std::set<DeviceId> senders;
  std::vector<std::string> receivers;
  Finding finding{.seen = links[0].second.errors.seen};
  for (const auto& [link, damage] : links) {
    senders.insert(topology.from_device(link));
    receivers.push_back(fmt::format("{} ({})", topology.port_name(to_port(link)),
                                    format_amount(damage.errors.total)));
    finding.seen = finding.seen.joined(damage.errors.seen);
    add_error_gauge(evidence, link, damage, finding);
  }
  std::vector<std::string> names;
  for (const DeviceId it : senders) {
    finding.add_suspect(topology, Component::device(topology, it),
                        kSenderConfidence / static_cast<double>(senders.size()));
    names.push_back(topology.device(it).name);
  }
  finding.describe("corruption", "ticket",
                   fmt::format("Damaged frames come from or through {}", list_of(names, 3)),
                   "Leave these receivers' cables alone: the frames were damaged before them, and "
                   "passed on by cut-through switching. Follow the CRC "
                   "errors upstream, to the port that also counts symbol or FEC errors. With a "
                   "poller for the switches, that cable would be named here.");
  finding.add_evidence(
      "errors", fmt::format("CRC errors, with none on the wire itself: {}.", list_of(receivers)));
  return finding;
}

// The worse direction is first.
Finding describe_corruption(const Evidence& evidence, std::span<const DamagedLink> links,
                            const CorruptionOptions& options) {
  const auto& [link, worst] = links[0];
  const Component suspect = links.size() == 1 ? Component::link(link) : Component::cable(link);
  Finding finding{.seen = worst.errors.seen};
  finding.add_suspect(evidence.topology(), suspect, 1);
  double errors = 0;
  for (const auto& [direction, damage] : links) {
    add_damage_evidence(evidence, direction, damage, finding);
    add_error_gauge(evidence, direction, damage, finding);
    finding.seen = finding.seen.joined(damage.errors.seen);
    errors += damage.errors.total;
  }
  const PortHistory& receiver = *evidence.ports().find(to_port(link));
  const double packets = receiver.total(Metric::RX_PACKETS, worst.errors.seen);
  // An idle link damages symbols too, and those are in no packet.
  const double frames = std::min(worst.errors.total,
                                 std::max(receiver.total(Metric::RX_CRC_ERRORS, worst.errors.seen),
                                          receiver.total(Metric::RX_ERRORS, worst.errors.seen)));
  const double ratio = packets > 0 ? frames / (packets + frames) : 0;
  if (ratio > 0) finding.description.set_loss_ratio(round_to_digits(ratio, 2));
  finding.describe(
      "corruption", ratio >= options.page_ratio ? "page" : "ticket",
      fmt::format("{} errors in {} on {}", format_amount(errors),
                  format_duration(finding.seen.length()), suspect.name(evidence.topology())),
      cable_advice(evidence, link));
  return finding;
}

}  // namespace

std::vector<Finding> CorruptionDetector::find(const Evidence& evidence) {
  std::map<Component, std::vector<DamagedLink>> by_cable;
  std::set<Component> ongoing;
  std::vector<DamagedLink> passed_on;
  for (const auto& [port, seen_at] : evidence.ports().showing(PortTable::Sign::kErrors)) {
    const LinkId link = link_into(port);
    const Damage damage =
        damage_on(evidence, link, {evidence.now() - options_.window, evidence.now()});
    if (!keep_coming(damage.errors, options_)) continue;
    const bool recent = evidence.now() - damage.errors.seen.to <= kOngoingWithin;
    if (damage.source_unknown && recent) passed_on.emplace_back(link, damage);
    if (!damage.is_the_cables()) continue;
    std::vector<DamagedLink>& links = by_cable[Component::cable(link)];
    const bool worse = !links.empty() && damage.errors.total > links[0].second.errors.total;
    links.emplace(worse ? links.begin() : links.end(), link, damage);
    if (recent) ongoing.insert(Component::cable(link));
  }
  std::vector<Finding> findings;
  findings.reserve(ongoing.size());
  for (const Component& cable : ongoing)
    findings.push_back(describe_corruption(evidence, by_cable[cable], options_));
  if (!passed_on.empty() && findings.empty() && !lossy_cable_) {
    findings.push_back(describe_passed_on(evidence, passed_on));
    findings.back().confirm_for = kOngoingWithin;
  }
  return findings;
}

void CorruptionDetector::recall(const Evidence& evidence, const Memory& memory) {
  CounterDetector::recall(evidence, memory);
  lossy_cable_.reset();
  for (const stored::Tracked& it : memory.tracked) {
    const api::Incident& incident = it.incident();
    const bool unexplained = incident.kind() == "packet_loss" &&
                             !has_evidence(incident, kCleanCounters) && !gives_way(it);
    if (!incident.id().empty() && is_on_a_link(incident.suspects(0)) &&
        (incident.kind() == "corruption" || unexplained))
      lossy_cable_ = incident.id();
  }
}

std::optional<std::string> CorruptionDetector::part_of(const stored::Tracked& tracked) const {
  return is_on_a_link(tracked.incident().suspects(0)) ? std::nullopt : lossy_cable_;
}

std::optional<std::string> CorruptionDetector::why_over(const Evidence& evidence,
                                                        const Component& /*suspect*/,
                                                        const stored::Tracked& tracked) const {
  const Interval window{evidence.now() - options_.window, evidence.now()};
  double packets = 0;
  double errors = 0;
  for (const PortId port : gauged_ports(evidence.topology(), tracked)) {
    const PortHistory& receiver = LinkCounters(evidence, link_into(port)).receiver();
    if (receiver.level(Metric::UP) == 0) return std::nullopt;
    errors += damage_on(evidence, link_into(port), window).errors.total;
    packets += receiver.total(Metric::RX_PACKETS, window);
  }
  const api::Incident& incident = tracked.incident();
  if (errors > options_.most_stray_errors ||
      (incident.has_loss_ratio() && packets * incident.loss_ratio() < kErrorsSpared))
    return std::nullopt;
  return fmt::format("it has had {} in {}{}",
                     errors == 0 ? "no error" : count_of(Tally::whole(errors), "error"),
                     format_duration(options_.window),
                     packets > 0 ? ", among " + format_amount(packets) + " packets" : "");
}

}  // namespace fabricscope::analyzer
