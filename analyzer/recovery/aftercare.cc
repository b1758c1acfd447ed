#include "analyzer/recovery/aftercare.h"

#include <algorithm>

#include "analyzer/detect/detector.h"
#include "analyzer/detect/loss_account.h"
#include "analyzer/recovery/action.h"
#include "analyzer/recovery/probe_tests.h"
#include "analyzer/recovery/targets.h"
#include "common/base/text.h"

namespace fabricscope::recovery {
namespace {

// For routing to converge, and for the counters that were being read meanwhile.
constexpr Duration kTakesEffectIn = 20s;
// Four reports.
constexpr Duration kVerifiedOver = 40s;
// A link that is coming up loses packets.
constexpr Duration kComesUpIn = 10s;
constexpr Duration kShortestTrial = 60s;
// For the link to train, routing to take it up, and a trace to find it. Discovery takes longer.
constexpr Duration kCrossedWithin = 2min;
constexpr Duration kRediscoveredWithin = 10min;
// With few probes to be had, any balance in its favour will do after this.
constexpr Duration kLongestProbing = 5min;
constexpr Duration kTrialWindow = 100s;
constexpr double kDecisiveNats = 10;
constexpr Duration kLongestWait = 24h;

// The suspect tells the direction, unless it has since been renamed.
std::optional<Component> tested_part(const Topology& topology, const api::Action& shown) {
  const auto suspect = analyzer::first_suspect(topology, shown.incident());
  return suspect ? suspect : locate(topology, shown.target());
}

class Ward {
 public:
  Ward(const Situation& situation, const Policy& policy, const Hook& hook, stored::Action& action)
      : situation_(situation),
        policy_(policy),
        hook_(hook),
        action_(action),
        shown_(*action.mutable_shown()),
        now_(situation.evidence.now()),
        effect_at_(from_micros(action.effect_evidence_us())),
        part_(tested_part(situation.topology(), shown_)) {
    const auto target = locate(situation.topology(), shown_.target());
    for (const OpenFault& it : situation.faults) {
      if (bears_on(target, it)) faults_.push_back(&it);
    }
  }

  Next next() {
    follow_faults();
    if (is_in(action_, state::kOnTrial)) return follow_trial();
    if (is_in(action_, state::kVerifying) || is_in(action_, state::kIneffective)) verify();
    if (is_in(action_, state::kApplied)) return await_return();
    // One that may not have taken effect at all is tidied up once all is well.
    if (is_in(action_, state::kStuck) && action_.call().action() == "apply" && is_crossed() &&
        why_not_well().empty() && !shown_.needs_repair())
      return {Next::kReturn, "The fault is gone, so whatever the hook may have done is undone."};
    return {};
  }

 private:
  bool disables() const { return shown_.effect() == effect::kDisable; }

  bool bears_on(const std::optional<Component>& target, const OpenFault& fault) const {
    const api::Incident& incident = fault.incident();
    if (incident.id() == shown_.incident().id()) return true;
    if (!target || !fault.suspect || !contains(situation_.topology(), *target, *fault.suspect))
      return false;
    const std::string& kind = incident.kind();
    return incident.has_loss_ratio() || kind == "link_down" || kind == "link_flap" ||
           std::ranges::find(hook_.kinds, kind) != hook_.kinds.end();
  }

  void follow_faults() {
    const Time repaired_at = from_micros(action_.repaired_evidence_us());
    for (const OpenFault* it : faults_) {
      const std::string& kind = it->incident().kind();
      if (to_micros(it->last_seen()) > action_.unwell_evidence_us())
        action_.set_unwell_evidence_us(to_micros(it->last_seen()));
      // Trials take a link down and up too.
      const bool by_trials = kind == "link_flap" && disables() && action_.calls() > 1;
      if (shown_.needs_repair() || !needs_repair(kind) || by_trials ||
          it->last_seen() <= repaired_at + kTakesEffectIn)
        continue;
      shown_.set_needs_repair(true);
      note(action_, situation_.now, kByProbes,
           fmt::format("{} is {}, so it stays out until it is marked repaired.",
                       it->incident().id(), kind));
    }
  }

  // That a disabled link is down is no symptom.
  const OpenFault* seen_since(Time time) const {
    const auto found = std::ranges::find_if(faults_, [&](const OpenFault* it) {
      return it->last_seen() > time && it->incident().kind() != "link_down";
    });
    return found == faults_.end() ? nullptr : *found;
  }

  Testimony witnesses(Interval interval) const {
    return part_ ? hear_witnesses(situation_, action_, *part_, interval) : Testimony();
  }

  void flag_ineffective(const std::string& sign) {
    enter_flagged(action_, state::kIneffective, situation_.now, kByProbes,
                  fmt::format("It has not ended the symptom: {}. It is neither repeated nor undone "
                              "while that lasts.",
                              sign));
  }

  void verify() {
    if (now_ - effect_at_ < kTakesEffectIn + kVerifiedOver) return;
    const Interval lately{now_ - kVerifiedOver, now_};
    const OpenFault* fault = seen_since(lately.from);
    const Testimony testimony = witnesses(lately);
    const bool was_flagged = is_in(action_, state::kIneffective);
    if (fault != nullptr || testimony.lossy) {
      if (was_flagged) return;
      return flag_ineffective(fault != nullptr ? fault->incident().id() + " is still seen"
                                               : "on the flows that crossed it, " +
                                                     analyzer::lost_of(testimony.probes));
    }
    const bool needs_probes = part_ && !shown_.target().has_host();
    if (!testimony.clean || (needs_probes && testimony.probes.whole_sent() == 0)) {
      if (!was_flagged)
        stall(action_, situation_.now, "Too few probes pass near it to tell whether it helped.");
      return;
    }
    const std::string probes = testimony.probes.whole_sent() == 0
                                   ? "it is no longer seen"
                                   : fmt::format("in {}, {}", format_duration(kVerifiedOver),
                                                 analyzer::lost_of(testimony.probes));
    enter(action_, state::kApplied, situation_.now, kByProbes,
          fmt::format("The symptom has ended: {}.", probes));
    const Duration wait =
        std::min(kLongestWait,
                 policy_.first_trial_after * (int64_t{1} << std::min(shown_.failed_trials(), 16U)));
    const Duration waited = was_flagged ? kVerifiedOver : now_ - effect_at_;
    *shown_.mutable_trial_at() = to_timestamp(situation_.now - waited + wait);
  }

  Crossed crossed_lately() const {
    if (!part_) return {};
    const Time since = disables() ? effect_at_ + kTakesEffectIn : Time();
    return count_crossings(situation_, action_, *part_, since,
                           {std::max(since, now_ - kVerifiedOver), now_});
  }

  // Where paths are not traced, nothing tells whether a link between switches is in use.
  bool is_crossed() const {
    const auto is_looped = [&](PortId it) { return situation_.evidence.loops().is_probed(it); };
    if (part_ && !disables() && std::ranges::any_of(part_->ports(situation_.topology()), is_looped))
      return true;
    return (action_.traced() || shown_.target().has_host()) &&
           crossed_lately().probes.whole_sent() > 0;
  }

  bool can_be_probed() const {
    if (!part_) return true;
    const Topology& topology = situation_.topology();
    if (const auto host = host_at(topology, *part_))
      return situation_.evidence.is_attended(topology.device(*host).ports.at(0));
    return witnesses({now_ - kVerifiedOver, now_}).probes.whole_sent() > 0;
  }

  // Empty once its probation is served.
  std::string why_not_well() const {
    if (!faults_.empty()) return fmt::format("{} is open", faults_[0]->incident().id());
    if (crossed_lately().nats < 0) return "probes across it are being lost";
    const Time unwell = std::max(from_micros(action_.unwell_evidence_us()), effect_at_);
    const Duration left = unwell + policy_.probation - now_;
    return left > Duration() ? format_duration(left) + " of its probation are left" : "";
  }

  Next await_return() {
    const OpenFault* fault =
        disables() ? seen_since(std::max(effect_at_ + kTakesEffectIn, now_ - kVerifiedOver))
                   : nullptr;
    if (fault != nullptr) {
      flag_ineffective(fault->incident().id() + " is seen again");
      return {};
    }
    if (shown_.needs_repair()) {
      carry_on(action_, fmt::format("It stays out until `fabricscope repaired {}`.", shown_.id()));
      return {};
    }
    if (is_crossed()) {
      const std::string problem = why_not_well();
      if (problem.empty()) {
        return {Next::kReturn, fmt::format("Probes have crossed it for {} with no sign of a fault.",
                                           format_duration(policy_.probation))};
      }
      carry_on(action_, fmt::format("It returns once it is well: {}.", problem));
      return {};
    }
    if (!disables() || !hook_.can_undo()) {
      stall(action_, situation_.now,
            disables() ? "Its hook has no undo_command, so put it back by hand."
                       : "No probe crosses it, so it cannot be seen to be well.");
      return {};
    }
    const bool is_repaired = from_micros(action_.repaired_evidence_us()) > effect_at_;
    if (is_repaired || situation_.now >= from_timestamp(shown_.trial_at())) {
      if (can_be_probed())
        return {Next::kTrial, "No probe crosses it, so only a trial can show whether it is well."};
      stall(action_, situation_.now, "Its trial is due, and waits for probes to judge it by.");
      return {};
    }
    carry_on(action_, fmt::format("It is out of service, and has a trial at {}.",
                                  format_time(from_timestamp(shown_.trial_at()))));
    return {};
  }

  Next follow_trial() {
    const Duration age = now_ - effect_at_;
    if (!part_) {
      if (age >= kRediscoveredWithin) {
        finish(action_, state::kUndone, situation_.now, kByProbes,
               "It has left the topology, so it cannot be tested, and is left as it is.");
      }
      return {};
    }
    const auto failed = [](const std::string& sign) {
      return Next{Next::kOutAgain, fmt::format("The trial failed: {}.", sign)};
    };
    const Interval window{std::max(effect_at_ + kComesUpIn, now_ - kTrialWindow), now_};
    if (window.length() <= Duration()) return {};
    if (const OpenFault* fault = seen_since(std::max(window.from, now_ - kVerifiedOver)))
      return failed(fault->incident().summary());
    // A black hole cannot be traced through, so no path shows it.
    const Interval lately{std::max(window.from, now_ - kVerifiedOver), now_};
    if (const Testimony testimony = witnesses(lately); testimony.lossy)
      return failed("on the flows that crossed it, " + analyzer::lost_of(testimony.probes));
    const Crossed crossed = count_crossings(situation_, action_, *part_, effect_at_, window);
    if (crossed.nats <= -kDecisiveNats)
      return failed("across it, " + analyzer::lost_of(crossed.probes));
    const Duration in_topology = now_ - std::max(effect_at_, situation_.evidence.topology_since());
    if (crossed.probes.whole_sent() == 0 && in_topology >= kCrossedWithin)
      return failed("no probe has crossed it, and silence is not recovery");
    conclude_trial(crossed, age);
    return {};
  }

  void conclude_trial(const Crossed& crossed, Duration age) {
    const bool is_clean = age >= kLongestProbing
                              ? crossed.nats > 0
                              : age >= kShortestTrial && crossed.nats >= kDecisiveNats;
    if (is_clean && !action_.trial_probes_passed()) {
      action_.set_trial_probes_passed(true);
      note(action_, situation_.now, kByProbes,
           fmt::format("Across it, {}.", analyzer::lost_of(crossed.probes)));
    }
    shown_.clear_flag();
    if (!action_.trial_probes_passed()) {
      shown_.set_reason("It is back in service, and is being probed.");
    } else if (!faults_.empty()) {
      shown_.set_reason(fmt::format("Probes find it well. The trial ends when {} resolves.",
                                    faults_[0]->incident().id()));
    } else {
      finish(action_, state::kUndone, situation_.now, kByProbes,
             "It has passed its trial, and stays in service.");
    }
  }

  const Situation& situation_;
  const Policy& policy_;
  const Hook& hook_;
  stored::Action& action_;
  api::Action& shown_;
  // These two are on the evidence's clock.
  const Time now_;
  const Time effect_at_;
  const std::optional<Component> part_;
  std::vector<const OpenFault*> faults_;  // that bear on its target
};

}  // namespace

Next look_after(const Situation& situation, const Policy& policy, const Hook& hook,
                stored::Action& action) {
  if (action.effect_evidence_us() == 0) {
    action.set_effect_evidence_us(to_micros(situation.evidence.now()));
    touch(action);
  }
  return Ward(situation, policy, hook, action).next();
}

// A flapping link is well most of the time, a corrupting one needs more packets than probes can
// send, and a host that slows its jobs needs a job.
bool needs_repair(const std::string& kind) {
  return kind == "link_flap" || kind == "corruption" || kind == "straggler" || kind == "job_hang";
}

std::optional<analyzer::Comeback> comeback_of(const Situation& situation,
                                              const stored::Action& action) {
  const Topology& topology = situation.topology();
  if (!is_in(action, state::kOnTrial) || action.trial_probes_passed()) return std::nullopt;
  const auto part = tested_part(topology, action.shown());
  if (!part) return std::nullopt;
  // Twice what it takes to pass within the shortest trial.
  const double needed =
      2 * kDecisiveNats / (tested_ratio(action) * 2 / 3) / to_seconds(kShortestTrial - kComesUpIn);
  constexpr double kFewestProbes = 600;
  return analyzer::Comeback{part->type(), part->name(topology),
                            static_cast<uint32_t>(std::max(needed, kFewestProbes))};
}

}  // namespace fabricscope::recovery
