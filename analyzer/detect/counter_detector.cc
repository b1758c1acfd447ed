#include "analyzer/detect/counter_detector.h"

#include <algorithm>

#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// Whether every end that has ever been read still was at `time`.
bool was_watched(const Evidence& evidence, PortId port, Time time) {
  bool any = false;
  for (const PortId end : {port, far_end(port)}) {
    if (evidence.ports().find(end) == nullptr) continue;
    if (evidence.watched_until(end) < time) return false;
    any = true;
  }
  return any;
}

// Whether each gauge of the incident is still there, and was being read at `time`.
bool are_gauges_read(const Evidence& evidence, const stored::Tracked& tracked, Time time) {
  return std::all_of(tracked.gauges().begin(), tracked.gauges().end(),
                     [&](const stored::Gauge& it) {
                       const auto port = evidence.topology().port_named(it.port());
                       const auto key = MetricKey::from_code(it.metric() << 8);
                       return !port || !key ||
                              (evidence.watched_until(*port) >= time &&
                               evidence.ports().find(*port)->has(key->metric()));
                     });
}

}  // namespace

std::vector<PortId> gauged_ports(const Topology& topology, const stored::Tracked& tracked) {
  std::vector<PortId> ports;
  for (const stored::Gauge& it : tracked.gauges()) {
    if (const auto port = topology.port_named(it.port())) ports.push_back(*port);
  }
  return ports;
}

void CounterDetector::recall(const Evidence& /*evidence*/, const Memory& memory) {
  open_ = memory.open_subjects(name());
}

std::vector<Finding> CounterDetector::detect(const Evidence& evidence) {
  if (!is_due(evidence.now())) return {};
  std::vector<Finding> findings = find(evidence);
  found_.clear();
  for (const Finding& it : findings) found_.insert(it.subjects[0]);
  return findings;
}

bool CounterDetector::revise(const Evidence& /*evidence*/, const stored::Tracked& open,
                             Finding& finding) const {
  return open.detector() == name() || gives_way(open) ||
         finding.seen.to > from_timestamp(open.incident().last_seen_at()) + kHandOverAfter;
}

std::optional<std::string> CounterDetector::recovered(const Evidence& evidence,
                                                      stored::Tracked& tracked) const {
  const auto suspect = first_suspect(evidence.topology(), tracked.incident());
  if (!suspect) return "its suspect is no longer in the topology";
  if (!is_due(evidence.now()) || found_.contains(tracked.subjects(0))) return std::nullopt;
  if (auto whole = part_of(tracked)) return std::string(kPartOf) + *whole;
  const Time calm_until = from_timestamp(tracked.incident().last_seen_at()) + quiet_for_;
  if (evidence.now() < calm_until) return std::nullopt;
  const std::vector<PortId> ports = suspect->ports(evidence.topology());
  const bool watched = !tracked.gauges().empty()
                           ? are_gauges_read(evidence, tracked, calm_until)
                           : std::any_of(ports.begin(), ports.end(), [&](PortId port) {
                               return was_watched(evidence, port, calm_until);
                             });
  if (auto reason = watched ? why_over(evidence, *suspect, tracked) : std::nullopt) return reason;
  if (evidence.now() - calm_until > PortTable::kStaleAfter) {
    note_unproven_recovery(*tracked.mutable_incident(),
                           "Its counters do not yet show that it is well. They may be unread or "
                           "unclear, or have had too little traffic.");
  }
  return std::nullopt;
}

}  // namespace fabricscope::analyzer
