#include "analyzer/incidents/companions.h"

#include <algorithm>

#include "analyzer/detect/loss_cause.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// Light is read once a minute, and the two links' ends at different moments.
constexpr Duration kTogetherWithin = 90s;
// A transceiver has eight lanes. A number that more ports share is a vendor's placeholder.
constexpr ptrdiff_t kMostLinksOfATransceiver = 8;
constexpr double kLeastPlaceConfidence = 0.5;
constexpr std::string_view kCompanionsMark = "; its transceiver also fails on ";

// The cable of a fault that a transceiver could cause.
std::optional<LinkId> failing_cable(const Topology& topology, const api::Incident& incident) {
  const std::string& kind = incident.kind();
  const bool of_hardware =
      kind == "link_down" || kind == "link_flap" || kind == "corruption" ||
      kind == "degraded_port" ||
      ((kind == "packet_loss" || kind == "black_hole") && !has_evidence(incident, kCleanCounters) &&
       !has_evidence(incident, "discards"));
  if (!of_hardware || !is_on_a_link(incident.suspects(0)) ||
      incident.suspects(0).confidence() < kLeastPlaceConfidence)
    return std::nullopt;
  const auto suspect = first_suspect(topology, incident);
  return suspect ? std::optional(LinkId{suspect->id}) : std::nullopt;
}

std::pair<bool, bool> gravity_of(const api::Incident& incident) {
  return {incident.base_severity() == "page",
          incident.kind() == "link_down" || incident.kind() == "link_flap"};
}

std::string serial_at(const Evidence& evidence, PortId port) {
  const PortHistory* history = evidence.ports().find(port);
  return history == nullptr ? "" : history->facts().transceiver();
}

// "MT2231FT1 in leaf-0"
std::optional<std::string> shared_transceiver(const Evidence& evidence, LinkId ours,
                                              LinkId theirs) {
  const Topology& topology = evidence.topology();
  for (const PortId port : {from_port(ours), to_port(ours)}) {
    const std::string serial = serial_at(evidence, port);
    const auto holds_it = [&](PortId other) {
      return topology.owner(other) == topology.owner(port) && serial_at(evidence, other) == serial;
    };
    if (serial.empty() || !(holds_it(from_port(theirs)) || holds_it(to_port(theirs)))) continue;
    const Device& device = topology.device(topology.owner(port));
    if (std::count_if(device.ports.begin(), device.ports.end(), holds_it) >
        kMostLinksOfATransceiver)
      continue;
    return fmt::format("{} in {}", printable(serial), device.name);
  }
  return std::nullopt;
}

}  // namespace

Joined join_by_transceiver(const Evidence& evidence, const Finding& finding,
                           stored::Tracked& tracked) {
  const api::Incident& incident = tracked.incident();
  const std::string& subject = finding.subjects[0];
  auto& companions = *tracked.mutable_companions();
  const auto listed = std::find(companions.begin(), companions.end(), subject);
  const bool together =
      std::chrono::abs(finding.seen.from - from_timestamp(incident.opened_at())) <= kTogetherWithin;
  if (subject == tracked.subjects(0) || (listed == companions.end() && !together))
    return Joined::kNot;
  const auto theirs = failing_cable(evidence.topology(), finding.description);
  const auto ours = theirs ? failing_cable(evidence.topology(), incident) : std::nullopt;
  const auto transceiver = ours ? shared_transceiver(evidence, *ours, *theirs) : std::nullopt;
  if (!transceiver) return Joined::kNot;

  const bool leads = gravity_of(finding.description) > gravity_of(incident);
  std::string& entry = listed == companions.end() ? *companions.Add() : *listed;
  entry = leads ? tracked.subjects(0) : subject;
  tracked.set_transceiver(*transceiver);
  for (const auto& [port, best] : finding.bests) (*tracked.mutable_bests())[port] = best;
  describe_companions(tracked);
  return leads ? Joined::kAsLeader : Joined::kAsCompanion;
}

void describe_companions(stored::Tracked& tracked) {
  if (tracked.companions().empty()) return;
  api::Incident& incident = *tracked.mutable_incident();
  std::vector<std::string> cables{tracked.subjects(0)};
  cables.insert(cables.end(), tracked.companions().begin(), tracked.companions().end());
  incident.set_summary(
      fmt::format("{}{}{}", incident.summary().substr(0, incident.summary().find(kCompanionsMark)),
                  kCompanionsMark, count_of(tracked.companions_size(), "other link")));
  incident.set_advice(
      fmt::format("Reseat, clean or replace the transceiver {}, before any of the cables. That "
                  "takes down every link that it serves, "
                  "so route traffic off them all first.",
                  tracked.transceiver()));
  remove_notes(incident, {"transceiver"});
  api::Evidence& note = *incident.add_evidence();
  note.set_type("transceiver");
  note.set_text(fmt::format("These failed together, and share the transceiver {}: {}.",
                            tracked.transceiver(), list_of(cables, kMostLinksOfATransceiver)));
}

}  // namespace fabricscope::analyzer
