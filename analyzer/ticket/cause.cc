#include "analyzer/ticket/cause.h"

#include <array>

#include "analyzer/detect/loss_cause.h"

namespace fabricscope::ticket {
namespace {

using analyzer::has_evidence;

struct CauseRow {
  Cause cause;
  const char* word;
  Finding finding;
  bool may_be_the_cable = false;
};

constexpr auto kCauses = std::to_array<CauseRow>({
    {Cause::kDamage, "damage", Finding::kHardware, true},
    {Cause::kDimLight, "dim_light", Finding::kHardware, true},
    {Cause::kWeakSender, "weak_sender", Finding::kHardware, true},
    {Cause::kDamageInGoodLight, "damage_in_good_light", Finding::kHardware, true},
    {Cause::kSharedTransceiver, "shared_transceiver", Finding::kHardware, true},
    {Cause::kNoLink, "no_link", Finding::kUndecided, true},
    {Cause::kFlapping, "flapping", Finding::kHardware, true},
    {Cause::kSlowLink, "slow_link", Finding::kUndecided, true},
    {Cause::kBondMember, "bond_member", Finding::kUndecided},
    {Cause::kPcie, "pcie", Finding::kHardware},
    {Cause::kLossOnCable, "loss_on_cable", Finding::kUndecided, true},
    {Cause::kTotalLoss, "total_loss", Finding::kUndecided, true},
    {Cause::kInsideDevice, "inside_device", Finding::kUndecided},
    {Cause::kPassedOnDamage, "passed_on_damage", Finding::kUndecided},
    {Cause::kSwitch, "switch", Finding::kUndecided},
    {Cause::kHost, "host", Finding::kUndecided},
    {Cause::kDeviceDown, "device_down", Finding::kUndecided},
    {Cause::kLatency, "latency", Finding::kUndecided},
    {Cause::kMiscabling, "miscabling", Finding::kHardware},
    {Cause::kNicOrUplink, "nic_or_uplink", Finding::kProvider},
    {Cause::kUnseenFabric, "unseen_fabric", Finding::kProvider},
    {Cause::kFullQueue, "full_queue", Finding::kNotHardware},
    {Cause::kSlowReceiver, "slow_receiver", Finding::kUndecided},
    {Cause::kPauses, "pauses", Finding::kUndecided},
    {Cause::kPauseRing, "pause_ring", Finding::kNotHardware},
    {Cause::kSettings, "settings", Finding::kNotHardware},
    {Cause::kHashing, "hashing", Finding::kNotHardware},
    {Cause::kSilentAgent, "silent_agent", Finding::kNotHardware},
    {Cause::kHostStall, "host_stall", Finding::kNotHardware},
    {Cause::kJob, "job", Finding::kNotHardware},
});
static_assert([] {
  for (size_t at = 0; at < kCauses.size(); ++at) {
    if (static_cast<size_t>(kCauses.at(at).cause) != at) return false;
  }
  return kCauses.size() == static_cast<size_t>(Cause::kEnd);
}());

// Some of what the detectors conclude is in their advice alone. The tests hold these phrases to it.
bool advises(const api::Incident& incident, std::string_view phrase) {
  return incident.advice().find(phrase) != std::string::npos;
}

Cause cause_of_damage(const api::Incident& incident) {
  if (incident.suspects(0).type() != "link") return Cause::kPassedOnDamage;
  if (advises(incident, "is already weak where it is sent")) return Cause::kWeakSender;
  if (advises(incident, "Too little light arrives")) return Cause::kDimLight;
  return advises(incident, "Enough light arrives") ? Cause::kDamageInGoodLight : Cause::kDamage;
}

Cause cause_of_defect(const api::Incident& incident) {
  if (advises(incident, "so that the link trains again")) return Cause::kSlowLink;
  if (advises(incident, "the member that is down")) return Cause::kBondMember;
  if (advises(incident, "reseat the card")) return Cause::kPcie;
  return incident.suspects(0).type() == "link" ? cause_of_damage(incident) : Cause::kNicOrUplink;
}

Cause cause_of_loss(const api::Incident& incident) {
  const std::string& type = incident.suspects(0).type();
  if (type == "switch") return Cause::kSwitch;
  if (type != "link") return Cause::kHost;
  if (advises(incident, "Leave the cable alone")) return Cause::kInsideDevice;
  return incident.kind() == "black_hole" ? Cause::kTotalLoss : Cause::kLossOnCable;
}

std::optional<Cause> cause_by_kind_alone(const std::string& kind) {
  if (kind == "straggler" || kind == "job_hang") return Cause::kJob;
  if (kind == "agent_silent") return Cause::kSilentAgent;
  if (kind == "host_stall") return Cause::kHostStall;
  if (kind == "miscabling") return Cause::kMiscabling;
  if (kind == "misconfiguration") return Cause::kSettings;
  if (kind.ends_with("_polarization") || kind == "flow_collision") return Cause::kHashing;
  return std::nullopt;
}

Cause cause_of_queueing(const api::Incident& incident) {
  const std::string& type = incident.suspects(0).type();
  if (type == "nic" || type == "host" || advises(incident, "Look at this receiver"))
    return Cause::kSlowReceiver;
  if (incident.kind() == "pfc_storm") return type == "link" ? Cause::kPauseRing : Cause::kPauses;
  return Cause::kFullQueue;
}

}  // namespace

Cause cause_of(const api::Incident& incident) {
  const std::string& kind = incident.kind();
  const api::Suspect& first = incident.suspects(0);
  if (const auto cause = cause_by_kind_alone(kind)) return *cause;
  if (has_evidence(incident, "stand_in")) return Cause::kUnseenFabric;
  if (has_evidence(incident, "transceiver")) return Cause::kSharedTransceiver;
  if (first.has_link() && advises(incident, "provider")) return Cause::kNicOrUplink;
  if (kind == "degraded_port" || has_evidence(incident, "defect")) return cause_of_defect(incident);
  if (kind == "congestion" || kind == "pfc_storm") return cause_of_queueing(incident);
  if (first.has_link()) return Cause::kNicOrUplink;
  if (kind == "corruption") return cause_of_damage(incident);
  if (kind == "latency") return Cause::kLatency;
  if (kind != "link_down" && kind != "link_flap") return cause_of_loss(incident);
  if (first.type() == "switch" || first.type() == "host") return Cause::kDeviceDown;
  return kind == "link_flap" ? Cause::kFlapping : Cause::kNoLink;
}

Finding finding_for(Cause cause) { return kCauses.at(static_cast<size_t>(cause)).finding; }
const char* word_for(Cause cause) { return kCauses.at(static_cast<size_t>(cause)).word; }

const char* word_for(Finding finding) {
  constexpr std::array kWords = {"hardware", "undecided", "not_hardware", "provider"};
  return kWords.at(static_cast<size_t>(finding));
}

bool may_be_the_cable(Cause cause) {
  return kCauses.at(static_cast<size_t>(cause)).may_be_the_cable;
}

bool involves_all_suspects(Cause cause) {
  return cause == Cause::kMiscabling || cause == Cause::kHashing || cause == Cause::kPauseRing ||
         cause == Cause::kJob;
}

}  // namespace fabricscope::ticket
