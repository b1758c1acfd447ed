#include "analyzer/recovery/recovery.h"

#include <algorithm>

#include "analyzer/live_jobs/job_book.h"
#include "analyzer/recovery/action.h"
#include "analyzer/recovery/aftercare.h"
#include "analyzer/recovery/breaker.h"
#include "analyzer/recovery/probe_tests.h"
#include "analyzer/recovery/round.h"
#include "analyzer/recovery/silences.h"
#include "analyzer/recovery/targets.h"
#include "common/base/text.h"

namespace fabricscope::recovery {
namespace {

// An analyzer that was frozen is level with a batch that is long out of date.
constexpr Duration kSteadyFor = 10s;
// Agents come back to a collector at random, each with what it has spooled.
constexpr Duration kBacklogLasts = 30s;
// The guards that look at the whole fabric take milliseconds each.
constexpr Duration kRefusalHolds = 5s;
constexpr size_t kMostRefusalsKept = 1000;
constexpr int kSuspectsOfARefusal = 12;
constexpr Duration kRateWindow = 1h;

bool is_proposal(const stored::Action& action) { return is_open(action) && !has_begun(action); }

void describe(const Topology& topology, const Hook& hook, const OpenFault& fault,
              api::Action& shown) {
  *shown.mutable_target() = target_of(topology, hook, fault);
  *shown.mutable_incident() = fault.incident();
}

// Another action of the same hook that has this cable out, or empty.
std::string holder_of(const Actions& actions, const api::Action& own, const std::string& cable) {
  for (const auto& [id, it] : actions) {
    const auto& cables = it.shown().target().cables();
    if (id != own.id() && is_out(it) && it.shown().hook() == own.hook() &&
        std::any_of(cables.begin(), cables.end(),
                    [&](const auto& one) { return one.name() == cable; }))
      return id;
  }
  return "";
}

// A hook undoes only what it did itself, so no cable may be two actions'.
void leave_out_held_cables(const Actions& actions, api::Action& shown) {
  auto& cables = *shown.mutable_target()->mutable_cables();
  const auto is_held = [&](const auto& it) {
    return !holder_of(actions, shown, it.name()).empty();
  };
  cables.erase(std::remove_if(cables.begin(), cables.end(), is_held), cables.end());
}

std::string why_switch_holds(const Actions& actions, const api::Action& own) {
  if (own.target().type() != "link") return "";
  for (const auto& [id, it] : actions) {
    const api::Target& other = it.shown().target();
    const auto& ends = own.target().cables(0).ends();
    if (is_out(it) && it.shown().effect() == effect::kDisable &&
        std::any_of(ends.begin(), ends.end(),
                    [&](const auto& end) { return end.device() == other.name(); }))
      return fmt::format("{} has {} out of service.", id, other.name());
  }
  return "";
}

void refuse(stored::Action& action, const Refusal& refusal, Time now) {
  api::Action& shown = *action.mutable_shown();
  if (shown.guard() != refusal.guard)
    enter(action, state::kRefused, now, kByPolicy, "Refused. " + refusal.reason);
  shown.set_guard(refusal.guard);
  shown.set_reason(refusal.reason);
  auto& suspects = *shown.mutable_incident()->mutable_suspects();
  if (suspects.size() > kSuspectsOfARefusal)
    suspects.DeleteSubrange(kSuspectsOfARefusal, suspects.size() - kSuspectsOfARefusal);
}

}  // namespace

Recovery::Round::Round(const Recovery& recovery, const Moment& moment)
    : cover(recovery.engine_.evidence().topology(), recovery.journal_, moment.now),
      situation{moment.now, recovery.engine_.evidence(), recovery.engine_.background(),
                recovery.distrust(moment)},
      guards(situation, recovery.policy_.limits, recovery.journal_, cover) {
  for (const stored::Tracked& it : recovery.engine_.tracker().tracked()) {
    const api::Incident& incident = it.incident();
    if (incident.state() != "open") continue;
    situation.faults.push_back(
        {&it, analyzer::first_suspect(situation.topology(), incident), cover.of(incident)});
  }
  for (const OpenFault& it : situation.faults) by_incident[it.incident().id()] = &it;
}

Recovery::Recovery(Policy policy, Journal journal, analyzer::Engine& engine, Time now)
    : policy_(std::move(policy)), journal_(std::move(journal)), engine_(engine) {
  for (auto& [id, action] : journal_.actions()) doubt_unfinished_call(action, now);
}

std::optional<std::string> Recovery::distrust(const Moment& moment) const {
  const Evidence& evidence = engine_.evidence();
  if (moment.stale) return moment.stale;
  if (moment.now - stepped_at_ > kSteadyFor || moment.now - steady_since_ < kSteadyFor)
    return "The analyzer has only just caught up with the collector.";
  if (evidence.now() - from_micros(evidence.last_tick().listening_since_us()) < kBacklogLasts)
    return "The collector has just started or been overloaded, and agents may be sending it old "
           "reports.";
  return std::nullopt;
}

void Recovery::follow_evidence(const Moment& moment) {
  const Time evidence_now = engine_.evidence().now();
  if (moment.stale || std::chrono::abs(moment.now - stepped_at_) > kSteadyFor ||
      std::chrono::abs(evidence_now - stepped_evidence_) > kSteadyFor)
    steady_since_ = moment.now;
  stepped_at_ = moment.now;
  stepped_evidence_ = evidence_now;
}

void Recovery::step(const Moment& moment) {
  follow_evidence(moment);
  // A silence that begins now must stand before any action does.
  if (!journal_.silences().empty() || !engine_.evidence().maintenance().empty())
    follow_silences(Round(*this, moment).situation, journal_.silences());
  const Round round(*this, moment);
  const Situation& situation = round.situation;
  if (!situation.stale) follow_mass_events(situation, policy_.limits, journal_.controls());

  std::vector<analyzer::Comeback> comebacks =
      comebacks_of(situation.topology(), journal_.silences());
  for (auto& [id, action] : journal_.actions()) {
    close_if_moot(round, action);
    tend(round, action);
    retire_if_spent(round, action);
    if (auto comeback = comeback_of(situation, action))
      comebacks.insert(comebacks.begin(), std::move(*comeback));
  }
  engine_.set_comebacks(std::move(comebacks));
  propose(round);
  dispatch(round);
}

// Each hook acts once on an incident, whatever comes of it.
void Recovery::propose(const Round& round) {
  const Situation& situation = round.situation;
  if (policy_.hooks.empty() || !has_topology()) return;
  std::map<std::tuple<std::string, std::string, bool>, stored::Action*> known;
  size_t refusals = 0;
  for (auto& [id, it] : journal_.actions()) {
    const bool counts = is_open(it) || has_begun(it) || is_in(it, state::kDeclined);
    if (counts) known[{it.shown().incident().id(), it.shown().hook(), it.shown().dry_run()}] = &it;
    refusals += is_proposal(it) ? 1 : 0;
  }
  unrecorded_ = 0;
  for (const OpenFault& fault : situation.faults) {
    const std::string& incident = fault.incident().id();
    for (const Hook& hook : policy_.hooks) {
      const auto found = known.find({incident, hook.name, !hook.live});
      if (found != known.end() && !is_proposal(*found->second)) continue;
      if (!is_called_for(situation, hook, fault)) continue;
      if (found != known.end()) {
        consider(round, hook, fault, *found->second);
      } else if (refusals++ >= kMostRefusalsKept) {
        ++unrecorded_;
      } else {
        const std::string id =
            make_id("act-", fmt::format("{} {} {}", incident, hook.name, to_micros(situation.now)));
        stored::Action& action = journal_.actions()[id];
        api::Action& shown = *action.mutable_shown();
        shown.set_id(id);
        shown.set_hook(hook.name);
        shown.set_effect(hook.effect);
        shown.set_dry_run(!hook.live);
        *shown.mutable_created_at() = to_timestamp(situation.now);
        consider(round, hook, fault, action);
      }
    }
  }
}

void Recovery::consider(const Round& round, const Hook& hook, const OpenFault& fault,
                        stored::Action& action) {
  const Time now = round.situation.now;
  if (now < from_micros(action.retry_at_us())) return;
  action.set_retry_at_us(to_micros(now + kRefusalHolds));
  api::Action& shown = *action.mutable_shown();
  describe(round.situation.topology(), hook, fault, shown);
  // Nobody must approve one thing and get another.
  if (!action.offered().empty() && action.offered() != shown.target().name()) {
    return finish(action, state::kLapsed, now, kByPolicy,
                  fmt::format("The suspect is no longer {}.", action.offered()));
  }
  if (const auto refusal = round.guards.check(hook, fault, action)) {
    refuse(action, *refusal, now);
  } else if (!hook.approval) {
    begin(round, hook, fault, kByPolicy, "The guards let it through", action);
  } else if (!is_in(action, state::kAwaitingApproval)) {
    action.set_offered(shown.target().name());
    enter(action, state::kAwaitingApproval, now, kByPolicy,
          fmt::format("It waits for `fabricscope approve {}`.", shown.id()));
  }
}

void Recovery::begin(const Round& round, const Hook& hook, const OpenFault& fault,
                     const std::string& by, const std::string& text, stored::Action& action) {
  const Situation& situation = round.situation;
  api::Action& shown = *action.mutable_shown();
  const api::Incident& incident = fault.incident();
  describe(situation.topology(), hook, fault, shown);
  shown.set_decided_by(by);
  shown.clear_ended_at();
  action.set_began_us(to_micros(situation.now));
  const std::string grounds =
      fmt::format("{}, for {}: {}.", text, incident.id(), incident.summary());
  if (shown.dry_run()) {
    const auto record = hook.effect == effect::kNotify ? finish : enter;
    return record(action, state::kWouldApply, situation.now, by,
                  grounds + " It is a dry run, so the hook is not called.");
  }
  if (shown.target().type() == "switch") leave_out_held_cables(journal_.actions(), shown);
  action.clear_jobs();
  const auto& jobs = situation.evidence.jobs().jobs();
  for (const std::string& id : incident.affected_jobs()) {
    const auto job = jobs.find(id);
    if (job == jobs.end() || job->second.has_ended()) continue;
    api::HookRequest::Job& listed = *action.add_jobs();
    listed.set_id(id);
    listed.set_source(job->second.declared.source());
  }
  if (fault.suspect) choose_witnesses(situation, *fault.suspect, action);
  shown.set_needs_repair(hook.effect != effect::kNotify && needs_repair(incident.kind()));
  intend_call(action, cause::kFault, situation.now, by, grounds);
}

// For what has had no effect: proposals and dry runs.
void Recovery::close_if_moot(const Round& round, stored::Action& action) {
  api::Action& shown = *action.mutable_shown();
  if (!is_open(action) || (has_begun(action) && !shown.dry_run())) return;
  const Hook* hook = policy_.find(shown.hook());
  const OpenFault* fault = round.fault_of(action);
  std::string why;
  if (hook == nullptr || hook->live == shown.dry_run() || hook->effect != shown.effect()) {
    why = "The hook's settings have changed.";
  } else if (fault == nullptr) {
    why = has_begun(action) ? "The incident has resolved, so it would have been undone by now."
                            : "The incident has resolved.";
  } else if (!has_begun(action) && std::ranges::count(hook->kinds, fault->incident().kind()) == 0) {
    why = fmt::format("The incident has become {}.", fault->incident().kind());
  } else {
    return;
  }
  const Time now = round.situation.now;
  if (is_in(action, state::kAwaitingApproval))
    return finish(action, state::kLapsed, now, kByPolicy, why);
  // The list is still to say what was refused, and what would have been done.
  note(action, now, kByPolicy, why);
  *shown.mutable_ended_at() = to_timestamp(now);
}

// Why its hook may not be called again of its own accord; empty if it may.
std::string Recovery::why_held(const Round& round, const stored::Action& action) const {
  const Hook* hook = policy_.find(action.shown().hook());
  if (hook == nullptr || !hook->live) return "Its hook is now in dry run.";
  if (const auto refusal = round.guards.check_halts()) return refusal->reason;
  const auto refusal = round.guards.check_work(action.shown().target());
  return refusal ? refusal->reason : "";
}

void Recovery::tend(const Round& round, stored::Action& action) {
  api::Action& shown = *action.mutable_shown();
  if (!is_open(action) || !has_begun(action) || shown.dry_run()) return;
  const Situation& situation = round.situation;
  const Hook* hook = policy_.find(shown.hook());
  if (hook == nullptr) {
    shown.set_flag(fmt::format(
        "The hook {} is no longer in the config. Restore it, or put the target back by hand and "
        "run `fabricscope undo --no-hook`.",
        shown.hook()));
    action.set_hook_was_missing(true);
    return;
  }
  if (action.hook_was_missing()) {
    action.clear_hook_was_missing();
    shown.clear_flag();
    if (is_in(action, state::kStuck) || is_in(action, state::kIneffective))
      shown.set_flag(shown.reason());
  }
  if (is_calling(action) || situation.stale) return;
  const Next next = look_after(situation, policy_, *hook, action);
  if (next.step == Next::kNothing) return;

  std::string held = why_held(round, action);
  if (held.empty() && next.step == Next::kOutAgain) {
    if (const auto refusal = round.guards.check_fabric(action)) held = refusal->reason;
  } else if (held.empty()) {
    held = why_switch_holds(journal_.actions(), shown);
  }
  if (!held.empty() && next.step == Next::kOutAgain) {
    const std::string text = fmt::format("{} It cannot go out again. {}", next.why, held);
    if (!shown.has_flag()) note(action, situation.now, kByPolicy, text);
    shown.set_flag(text);
    shown.set_reason(text);
  } else if (!held.empty()) {
    shown.set_reason("Its return is due, and is held back. " + held);
  } else if (next.step == Next::kOutAgain) {
    shown.set_failed_trials(shown.failed_trials() + 1);
    shown.set_needs_repair(shown.needs_repair() || needs_repair(shown.incident().kind()));
    intend_call(action, cause::kFailedTrial, situation.now, kByProbes, next.why);
  } else if (!hook->can_undo()) {
    finish(action, state::kDone, situation.now, kByProbes, next.why + " The hook has no undo.");
  } else {
    intend_call(action, next.step == Next::kTrial ? cause::kTrial : cause::kRecovered,
                situation.now, kByProbes, next.why);
  }
}

// Time may have passed since the intent, so an apply meets the guards again, and an undo
// what would have held it back. An operator's meets nothing.
bool Recovery::may_attempt(const Round& round, stored::Action& action) {
  if (action.call().reason() == cause::kOperator) return true;
  const Time now = round.situation.now;
  const bool is_first = action.call().reason() == cause::kFault;
  const OpenFault* fault = round.fault_of(action);
  std::string held = why_held(round, action);
  const bool must_stay_out = action.was_in_doubt() && action.shown().needs_repair();
  if (held.empty() && is_first && fault == nullptr && !must_stay_out) {
    const Hook* hook = policy_.find(action.shown().hook());
    if (action.was_in_doubt() && action.shown().effect() != effect::kNotify && hook->can_undo()) {
      intend_call(action, cause::kAbandoned, now, kByPolicy,
                  "The incident has resolved, so whatever the hook may have done is undone.");
      return true;
    }
    finish(action, state::kLapsed, now, kByPolicy, "The incident has resolved.");
    return false;
  }
  std::optional<Refusal> refusal;
  if (held.empty() && is_first) refusal = round.guards.check_breaker();
  // An attempt that did take effect has ended the symptom.
  if (held.empty() && !refusal && is_first && !action.was_in_doubt())
    refusal = round.guards.check_freshness(*fault);
  if (held.empty() && !refusal && is_apply(action.call()))
    refusal = round.guards.check_fabric(action);
  if (refusal) held = refusal->reason;
  if (!held.empty()) stall(action, now, "Its next attempt is held back. " + held);
  return held.empty();
}

void Recovery::dispatch(const Round& round) {
  const auto lane_of = [](const stored::Action& it) {
    return std::pair(it.shown().hook(), it.call().action());
  };
  std::map<std::pair<std::string, std::string>, size_t> busy;
  for (const std::string& id : running_) ++busy[lane_of(journal_.actions().at(id))];
  std::vector<std::pair<stored::Action*, stored::Action>> starting;  // each as it is, and as it was
  for (auto& [id, action] : journal_.actions()) {
    if (!is_calling(action) || running_.contains(id) ||
        round.situation.now < from_micros(action.retry_at_us()) ||
        policy_.find(action.shown().hook()) == nullptr ||
        busy[lane_of(action)] >= kMostCallsOfAHook || !may_attempt(round, action))
      continue;
    ++busy[lane_of(action)];
    starting.emplace_back(&action, action);
    start_attempt(action, round.situation.now);
  }
  const Result<> stored = journal_.commit();
  for (auto& [action, before] : starting) {
    if (stored) {
      running_.insert(action->shown().id());
      calls_.push_back({policy_.find(action->shown().hook()), request_for(*action)});
      continue;
    }
    *action = std::move(before);
    action->mutable_shown()->set_reason("No hook runs until the journal can be written.");
  }
}

void Recovery::on_outcome(Time now, const std::string& action_id, const HookOutcome& outcome) {
  if (running_.erase(action_id) == 0) return;
  stored::Action& action = journal_.actions().at(action_id);
  take_outcome(action, *policy_.find(action.shown().hook()), outcome, now);
  std::ignore = journal_.commit();
}

// It is remembered for as long as it could keep another action from beginning.
void Recovery::retire_if_spent(const Round& round, stored::Action& action) const {
  if (is_open(action) || round.situation.stale || round.fault_of(action) != nullptr) return;
  const Duration kept_for =
      has_begun(action) ? std::max(kRateWindow, policy_.limits.cooldown) : Duration();
  if (round.situation.now - from_timestamp(action.shown().ended_at()) < kept_for) return;
  action.set_retired(true);
  touch(action);
}

}  // namespace fabricscope::recovery
