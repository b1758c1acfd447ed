#include "analyzer/detect/hash_polarization.h"

#include <algorithm>
#include <cmath>

#include "analyzer/detect/hash_polarization_account.h"
#include "analyzer/hashing/load_look.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {

Duration HashPolarizationDetector::period(const Evidence& evidence) const {
  const double size =
      static_cast<double>(evidence.topology().nics().size()) / options_.small_up_to_nics;
  return std::chrono::floor<std::chrono::seconds>(options_.look_every *
                                                  std::sqrt(std::max(size, 1.0)));
}

bool HashPolarizationDetector::has_seen_all() const {
  return std::all_of(looks_.begin(), looks_.end(), [](const auto& it) { return it.has_value(); });
}

double HashPolarizationDetector::evidence_to_suspect() const {
  return std::log(static_cast<double>(looks_.size()) / options_.false_alarm_chance);
}

// A pool's turn goes by the log's clock, so that it is the same after a restart.
bool HashPolarizationDetector::take_due_looks(const Evidence& evidence) {
  const int64_t seconds = period(evidence) / 1s;
  const int64_t second = evidence.now().time_since_epoch() / 1s;
  const int64_t passed = second - std::exchange(last_second_, second);
  const bool can_catch_up = !evidence.legs().is_large();
  bool changed = false;
  for (size_t pool = 0; pool < looks_.size(); ++pool) {
    const int64_t since_its_turn = (second + static_cast<int64_t>(pool)) % seconds;
    std::optional<PoolLook>& look = looks_[pool];
    // Ticks drift against the seconds, and now and then skip one.
    if (since_its_turn >= std::min<int64_t>(passed, 2) && (look || !can_catch_up)) continue;
    changed |= look && look->evidence >= evidence_to_suspect();
    look = look_at_pool(evidence, *map_, map_->pools()[pool], options_.look);
    if (look->onward.empty() && look->alike.empty() && !evidence.ports().known().empty())
      look = look_at_load(evidence, *map_, map_->pools()[pool], options_.look);
    changed |= look->evidence >= evidence_to_suspect();
  }
  return changed;
}

void HashPolarizationDetector::conclude(const Evidence& evidence) {
  std::vector<const PoolLook*> polarized;
  double strongest = 0;
  rerouted_at_ = {};
  for (const std::optional<PoolLook>& it : looks_) {
    if (!it || it->evidence < evidence_to_suspect() || it->alike.empty() || !it->example) continue;
    polarized.push_back(&*it);
    if (it->alike.size() > 1) strongest = std::max(strongest, it->evidence);
    rerouted_at_ = std::max(rerouted_at_, it->rerouted_at);
  }
  finding_.reset();
  if (polarized.empty()) return;
  finding_ = describe_polarization(evidence.topology(), polarized);
  const double looks_a_day = to_seconds(24h) / to_seconds(period(evidence));
  finding_->confirm_for = strongest >= evidence_to_suspect() + std::log(looks_a_day)
                              ? std::max(options_.confirm_for, period(evidence) + 2s)
                              : Duration::max();
}

std::vector<Finding> HashPolarizationDetector::detect(const Evidence& evidence) {
  if (std::exchange(generation_, evidence.generation()) != evidence.generation() || !map_ ||
      version_ != evidence.topology_version()) {
    version_ = evidence.topology_version();
    map_.emplace(evidence.topology());
    looks_.assign(map_->pools().size(), std::nullopt);
    finding_.reset();
  }
  if (evidence.last_tick().sprayed()) {
    looks_.assign(looks_.size(), std::nullopt);
    finding_.reset();
    return {};
  }
  if (take_due_looks(evidence)) conclude(evidence);
  if (!finding_) return {};
  // It has lasted at least this long once it opens, and a restart does not change that.
  finding_->seen = {evidence.now() - options_.confirm_for, evidence.now()};
  return {*finding_};
}

bool HashPolarizationDetector::revise(const Evidence& /*evidence*/, const stored::Tracked& open,
                                      Finding& finding) const {
  if (rerouted_at_ > from_timestamp(open.incident().detected_at()) ||
      has_evidence(open.incident(), kOutlastedEvidence)) {
    note_outlasted_reroute(finding);
  }
  return has_seen_all();
}

std::optional<std::string> HashPolarizationDetector::recovered(const Evidence& evidence,
                                                               stored::Tracked& tracked) const {
  if (evidence.last_tick().sprayed())
    return "packets are now sprayed, and no longer hashed by flow";
  if (!has_seen_all() ||
      evidence.now() - from_micros(tracked.last_found_us()) < options_.confirm_for)
    return std::nullopt;
  std::set<DeviceId> suspects;
  for (const api::Suspect& it : tracked.incident().suspects()) {
    if (const auto device = evidence.topology().find_device(it.name())) suspects.insert(*device);
  }
  bool any_chooses = false;
  const char* unit = "traced leg";
  PoolLook::Legs legs;
  for (size_t pool = 0; pool < looks_.size(); ++pool) {
    const ChoiceMap::Pool& choices = map_->pools()[pool];
    const std::optional<PoolLook>& look = looks_[pool];
    if (!look || std::none_of(choices.begin(), choices.end(),
                              [&](const auto* it) { return suspects.contains(it->at); }))
      continue;
    any_chooses = true;
    if (look->by_counters) unit = "counted flow";
    for (const auto& [device, onward] : look->onward) {
      if (!suspects.contains(device)) continue;
      legs.spread += onward.spread;
      legs.narrow += onward.narrow;
    }
  }
  if (!any_chooses) return "the topology no longer gives its suspects successive choices";
  if (legs.spread >= std::max(options_.legs_to_recover, 2 * legs.narrow)) {
    return fmt::format("{} of {} through these switches now spread as under a fair hash",
                       format_count(legs.spread), count_of(legs.spread + legs.narrow, unit));
  }
  note_unproven_recovery(
      *tracked.mutable_incident(),
      "Too few flows are seen to spread over these links to show that it is over.");
  return std::nullopt;
}

}  // namespace fabricscope::analyzer
