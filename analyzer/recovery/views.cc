// What recovery tells of itself.
#include "analyzer/incidents/impact.h"
#include "analyzer/recovery/action.h"
#include "analyzer/recovery/duty.h"
#include "analyzer/recovery/round.h"
#include "common/base/text.h"

namespace fabricscope::recovery {
namespace {

// Until then, a link that has just been put back may still be seen as down.
constexpr Duration kLinkComesUpIn = 30s;

// Probes have shown that it helped. A trial that fails is put right in seconds, by itself.
bool holds_it_off(const stored::Action& action) {
  if (action.shown().has_flag()) return false;
  for (const char* it : {state::kApplied, state::kUndoing, state::kOnTrial, state::kUndone}) {
    if (is_in(action, it)) return true;
  }
  return action.shown().failed_trials() > 0 && is_open(action);
}

// To the diagnosis, a link that a hook has taken out is merely down.
void retell(const stored::Action& action, api::Incident& incident) {
  const api::Action& shown = action.shown();
  if (shown.effect() != effect::kDisable || !shown.has_applied_at()) return;
  const api::Incident& decided_on = shown.incident();
  if (incident.kind() == "link_down") {
    incident.set_kind(decided_on.kind());
    incident.set_base_severity(decided_on.base_severity());
    if (!holds_it_off(action)) {
      incident.set_severity(decided_on.severity());
      incident.mutable_impact()->set_reason(decided_on.impact().reason());
    }
    incident.set_summary(decided_on.summary());
    incident.set_advice(decided_on.advice());
  }
  const bool is_seen_again =
      shown.has_ended_at() &&
      from_timestamp(incident.last_seen_at()) > from_timestamp(shown.ended_at()) + kLinkComesUpIn;
  if (holds_it_off(action) && !is_seen_again && incident.severity() == "page" &&
      !analyzer::lacks_capacity(incident.impact())) {
    incident.set_severity("ticket");
    incident.mutable_impact()->set_reason(
        fmt::format("{} has ended the loss, and watches over its return.", shown.id()));
  }
  if (!is_out(action) || is_in(action, state::kIneffective)) return;
  incident.set_advice(
      fmt::format("{} has taken it out of service, and it is still to be repaired. {}", shown.id(),
                  incident.advice()));
}

}  // namespace

void Recovery::annotate(Time now, std::span<api::Incident> incidents) const {
  annotate(now, incidents, &Cover::of);
}

void Recovery::annotate_for_the_record(Time now, std::span<api::Incident> incidents) const {
  annotate(now, incidents, &Cover::of_cause);
}

void Recovery::annotate(Time now, std::span<api::Incident> incidents,
                        decltype(&Cover::of) of) const {
  if (incidents.empty()) return;
  const Cover cover(engine_.evidence().topology(), journal_, now);
  std::multimap<std::string_view, const stored::Action*> actions;
  for (const auto& [id, it] : journal_.actions()) actions.emplace(it.shown().incident().id(), &it);
  for (api::Incident& incident : incidents) {
    for (auto [it, end] = actions.equal_range(incident.id()); it != end; ++it) {
      incident.add_actions(it->second->shown().id());
      retell(*it->second, incident);
    }
    const std::string id = (cover.*of)(incident);
    if (id.empty()) continue;
    incident.set_silenced_by(id);
    incident.set_severity("info");
    incident.mutable_impact()->set_reason(fmt::format("{} accounts for it.", id));
  }
}

std::vector<std::string> Recovery::warnings() const {
  std::vector<std::string> warnings;
  const stored::Controls& controls = journal_.controls();
  if (!journal_.problem().empty()) {
    warnings.push_back(fmt::format(
        "Recovery runs no hook, because it cannot write its journal: {}.", journal_.problem()));
  }
  if (controls.has_paused() && controls.paused().by() == kByTakeover) {
    warnings.push_back(fmt::format(
        "Recovery is paused, because {}. See to that, and run `fabricscope recovery resume`.",
        controls.paused().reason()));
  } else if (controls.has_paused()) {
    warnings.push_back(fmt::format(
        "{} paused recovery at {}; `fabricscope recovery resume` ends that.",
        controls.paused().by(), format_time(from_timestamp(controls.paused().since()))));
  }
  if (controls.has_breaker() && !policy_.hooks.empty()) {
    warnings.push_back(
        fmt::format("Recovery begins no action, because its breaker has tripped: {}.",
                    controls.breaker().reason()));
  }
  for (const Hook& hook : policy_.hooks) {
    if (!hook.missing.empty())
      warnings.push_back(
          fmt::format("The hook {} names {}, which could not be run when the analyzer started.",
                      hook.name, printable(hook.missing)));
  }
  std::vector<std::string> flagged;
  std::vector<std::string> waiting;
  std::vector<std::string> unrepaired;
  for (const auto& [id, it] : journal_.actions()) {
    if (it.shown().has_flag()) flagged.push_back(id);
    if (is_in(it, state::kAwaitingApproval)) waiting.push_back(id);
    if (it.shown().needs_repair()) unrepaired.push_back(it.shown().target().name());
  }
  for (const auto& [names, words] :
       {std::pair(&flagged, "Actions that need a look"),
        std::pair(&waiting, "Actions that await approval"),
        std::pair(&unrepaired, "Out of service until marked repaired")}) {
    if (!names->empty()) warnings.push_back(fmt::format("{}: {}.", words, list_of(*names)));
  }
  if (unrecorded_ > 0) {
    warnings.push_back(
        fmt::format("So many actions are refused that {} more wait to be considered.",
                    format_count(unrecorded_)));
  }
  return warnings;
}

api::RecoveryStatus Recovery::status(const Moment& moment) const {
  api::RecoveryStatus status;
  const stored::Controls& controls = journal_.controls();
  status.set_mode(mode_name(policy_.live));
  if (controls.has_paused()) *status.mutable_paused() = controls.paused();
  if (controls.has_breaker()) *status.mutable_breaker() = controls.breaker();
  for (const Hook& it : policy_.hooks) {
    api::RecoveryStatus::Hook& hook = *status.add_hooks();
    hook.set_name(it.name);
    hook.set_effect(it.effect);
    hook.set_mode(mode_name(it.live));
    hook.mutable_kinds()->Assign(it.kinds.begin(), it.kinds.end());
    hook.set_approval(it.approval);
  }
  const Round round(*this, moment);
  for (api::RecoveryStatus::Budget& it : round.guards.budgets(!policy_.live))
    *status.add_budgets() = std::move(it);
  if (round.situation.stale) status.add_warnings(*round.situation.stale + " No action begins.");
  for (std::string& text : warnings()) status.add_warnings(std::move(text));
  return status;
}

}  // namespace fabricscope::recovery
