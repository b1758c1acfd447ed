#include "analyzer/detect/corruption.h"

#include "analyzer/detect/cable_signs.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// Enough packets to have had this many errors must cross it before it counts as mended.
constexpr double kErrorsSpared = 5;

using DamagedLink = std::pair<LinkId, Damage>;

bool is_corrupting(const Damage& damage, const CorruptionOptions& options) {
  const Count& errors = damage.errors;
  if (!damage.is_the_cables() || errors.total < options.fewest_errors) return false;
  return errors.periods >= options.fewest_periods ||
         (errors.periods > 1 &&
          errors.total >= options.fast_errors_per_second * to_seconds(errors.seen.length()));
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
  for (const auto& [port, seen_at] : evidence.ports().showing(PortTable::Sign::kErrors)) {
    const LinkId link = link_into(port);
    const Damage damage =
        damage_on(evidence, link, {evidence.now() - options_.window, evidence.now()});
    if (!is_corrupting(damage, options_)) continue;
    std::vector<DamagedLink>& links = by_cable[Component::cable(link)];
    const bool worse = !links.empty() && damage.errors.total > links[0].second.errors.total;
    links.emplace(worse ? links.begin() : links.end(), link, damage);
    if (evidence.now() - damage.errors.seen.to <= kOngoingWithin)
      ongoing.insert(Component::cable(link));
  }
  std::vector<Finding> findings;
  findings.reserve(ongoing.size());
  for (const Component& cable : ongoing)
    findings.push_back(describe_corruption(evidence, by_cable[cable], options_));
  return findings;
}

std::optional<std::string> CorruptionDetector::why_over(const Evidence& evidence,
                                                        const Component& suspect,
                                                        const stored::Tracked& tracked) const {
  const Interval window{evidence.now() - options_.window, evidence.now()};
  double packets = 0;
  double errors = 0;
  for (const LinkId link : suspect.directions()) {
    const PortHistory* receiver = evidence.ports().current(to_port(link));
    const Count counted = damage_on(evidence, link, window).errors;
    if (receiver == nullptr || receiver->level(Metric::UP) == 0 || counted.over == Duration())
      return std::nullopt;
    errors += counted.total;
    packets += receiver->total(Metric::RX_PACKETS, window);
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
