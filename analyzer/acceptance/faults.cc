#include "analyzer/acceptance/faults.h"

#include <algorithm>

#include "analyzer/acceptance/stamps.h"

namespace fabricscope::acceptance {
namespace {

using analyzer::Component;
using analyzer::LegId;

// Incidents list their suspects down to a fifth of this.
constexpr double kLeastSuspicion = 0.01;
// An open incident is looked at again every 5 s, and its last losses take a while to be reported.
constexpr Duration kReviewLag = 10s;

bool is_cable_of(const Component& suspect, PortId port) {
  return !suspect.is_device() && suspect.id / 2 == number(port) / 2;
}

bool loses_probes(const api::Incident& incident) {
  const std::string& kind = incident.kind();
  return incident.has_loss_ratio() || kind == "packet_loss" || kind == "black_hole" ||
         kind == "link_down" || kind == "link_flap" || kind == "pfc_storm";
}

}  // namespace

Faults::Faults(const analyzer::Evidence& evidence, std::span<const api::Incident> incidents)
    : evidence_(evidence) {
  for (const api::Incident& incident : incidents) {
    if (incident.has_part_of()) continue;
    Fault fault{&incident, {}, from_timestamp(incident.last_seen_at()), loses_probes(incident)};
    for (const api::Suspect& it : incident.suspects()) {
      const auto suspect = Component::find(evidence.topology(), it.type(), it.name());
      if (suspect && it.confidence() >= kLeastSuspicion)
        fault.suspects.emplace_back(*suspect, it.confidence());
    }
    if (!fault.suspects.empty()) faults_.push_back(std::move(fault));
  }
  for (Fault& it : faults_) {
    if (it.incident->state() == "open" && it.incident->has_loss_ratio())
      it.seen_at = std::max(it.seen_at, still_losing_at(it));
  }
}

bool Faults::may_have_hit(const Fault& fault, LegId leg) const {
  return std::any_of(fault.suspects.begin(), fault.suspects.end(), [&](const auto& it) {
    return it.first.share(evidence_.routes(), evidence_.legs().path(leg)) > 0;
  });
}

// A run of five seconds cannot wait for the next review. One loss may be a stray, so this is the
// time of the last but one.
Time Faults::still_losing_at(const Fault& fault) const {
  const Component& suspect = fault.suspects[0].first;
  if (suspect.is_device()) return {};
  const Time since = evidence_.now() - kReviewLag;
  std::array<Time, 2> last{};
  for (const LegId leg : suspect.certain_legs(evidence_.legs())) {
    const auto explains = [&](const Fault& other) {
      return &other != &fault && other.loses_probes && other.seen_at >= since &&
             may_have_hit(other, leg);
    };
    if (!evidence_.flows().may_be_lossy(leg) ||
        std::any_of(faults_.begin(), faults_.end(), explains))
      continue;
    evidence_.flows().each_loss(leg, [&](const analyzer::Loss& it) {
      last[0] = std::max(last[0], it.sent_at);
      if (last[0] > last[1]) std::swap(last[0], last[1]);
    });
  }
  return last[0] >= since ? last[0] : Time();
}

void Faults::add_blames(PortId port, api::CableReading& cable) const {
  const Topology& topology = evidence_.topology();
  for (const Fault& fault : faults_) {
    double confidence = 0;
    bool at_its_end = false;
    for (const auto& [suspect, share] : fault.suspects) {
      if (is_cable_of(suspect, port)) confidence += share;
      at_its_end |= suspect.is_device() && (suspect.id == number(topology.owner(port)) ||
                                            suspect.id == number(topology.owner(far_end(port))));
    }
    if (confidence == 0 && !at_its_end) continue;
    const api::Incident& incident = *fault.incident;
    api::Blame& blame = *cable.add_blames();
    blame.set_incident(incident.id());
    blame.set_kind(incident.kind());
    blame.set_summary(incident.summary());
    blame.set_open(incident.state() != "resolved");
    *blame.mutable_opened_at() = incident.opened_at();
    *blame.mutable_last_seen_at() = to_stamp(fault.seen_at);
    blame.set_confidence(std::min(confidence, 1.0));
    if (incident.has_loss_ratio()) blame.set_loss_ratio(incident.loss_ratio());
  }
}

void Faults::count_probes(PortId port, analyzer::Interval period, api::EndReading& end) const {
  std::vector<const Fault*> elsewhere;
  for (const Fault& it : faults_) {
    if (it.loses_probes && it.seen_at + kReviewLag >= period.from &&
        from_timestamp(it.incident->opened_at()) - kReviewLag <= period.to &&
        !is_cable_of(it.suspects[0].first, port))
      elsewhere.push_back(&it);
  }
  analyzer::Tally counted;
  double set_aside = 0;
  for (const LegId leg : evidence_.legs().on(link_into(port))) {
    const analyzer::Tally tally = evidence_.flows().tally(leg, period);
    if (std::any_of(elsewhere.begin(), elsewhere.end(),
                    [&](const Fault* it) { return may_have_hit(*it, leg); })) {
      set_aside += tally.sent;
    } else {
      counted += tally;
    }
  }
  end.set_probes_sent(counted.sent);
  end.set_probes_lost(counted.lost);
  end.set_probes_set_aside(set_aside);
}

}  // namespace fabricscope::acceptance
