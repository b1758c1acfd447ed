// What operators can tell recovery to do.
#include <spdlog/spdlog.h>

#include "analyzer/recovery/action.h"
#include "analyzer/recovery/breaker.h"
#include "analyzer/recovery/duty.h"
#include "analyzer/recovery/round.h"
#include "analyzer/recovery/silences.h"
#include "analyzer/recovery/targets.h"

namespace fabricscope::recovery {
namespace {

std::string with_note(const std::string& text, const api::Order& order) {
  return order.note().empty() ? text : fmt::format("{} ({})", text, order.note());
}

}  // namespace

Result<stored::Action*> Recovery::idle_action(const std::string& id) {
  const auto found = journal_.actions().find(id);
  if (found == journal_.actions().end()) return fail("{} is long over", id);
  if (running_.contains(id))
    return fail("the hook of {} is running; ask again when it is done", id);
  return &found->second;
}

Result<> Recovery::approve(const Moment& moment, const std::string& id, const api::Order& order) {
  const auto found = journal_.actions().find(id);
  if (found == journal_.actions().end()) return fail("{} is long over", id);
  stored::Action& action = found->second;
  const api::Action& shown = action.shown();
  const Round round(*this, moment);
  const Hook* hook = policy_.find(shown.hook());
  const OpenFault* fault = round.fault_of(action);
  if (is_in(action, state::kStuck) && is_apply(action.call())) {
    revive_call(action, moment.now, order.by(), with_note("It is to be tried again", order) + ".");
  } else if (is_open(action) && has_begun(action)) {
    if (shown.decided_by() == order.by()) return {};
    return fail("{} needs no approval; it is {}", id, shown.state());
  } else if (is_in(action, state::kRefused)) {
    return fail("{} is refused, and approval lifts no guard. {}", id, shown.reason());
  } else if (!is_open(action) && !is_in(action, state::kFailed)) {
    return fail("{} is over; it is {}", id, shown.state());
  } else if (hook == nullptr || hook->live == shown.dry_run() || fault == nullptr ||
             !is_called_for(round.situation, *hook, *fault) ||
             target_of(round.situation.topology(), *hook, *fault).name() != shown.target().name()) {
    return fail("{} is no longer called for: its incident or its hook has changed", id);
  } else if (const auto refusal = round.guards.check(*hook, *fault, action)) {
    return fail("{} is refused, and approval lifts no guard. {}", id, refusal->reason);
  } else {
    begin(round, *hook, *fault, order.by(), with_note("Approved", order), action);
  }
  dispatch(round);
  return {};
}

Result<> Recovery::undo(const Moment& moment, const std::string& id, const api::Order& order) {
  const auto known = journal_.actions().find(id);
  if (known != journal_.actions().end() && !order.no_hook() &&
      is_in(known->second, state::kUndoing) && known->second.call().reason() == cause::kOperator)
    return {};
  const auto found = idle_action(id);
  FABRICSCOPE_TRY(found);
  stored::Action& action = **found;
  const api::Action& shown = action.shown();
  if (is_in(action, state::kUndone) || is_in(action, state::kDeclined)) return {};
  if (!is_open(action)) return fail("{} has nothing to undo; it is {}", id, shown.state());
  const Hook* hook = policy_.find(shown.hook());
  const auto end_as = [&](const char* name, const char* text) {
    finish(action, name, moment.now, order.by(), with_note(text, order) + ".");
  };
  const bool is_in_service =
      is_in(action, state::kOnTrial) || (is_in(action, state::kApplying) && !action.was_in_doubt());
  if (!has_begun(action)) {
    end_as(state::kDeclined, "Declined, for as long as the incident lasts");
  } else if (shown.dry_run() || is_in_service || shown.effect() == effect::kNotify) {
    end_as(state::kUndone, "Called off, with nothing out of service");
  } else if (order.no_hook()) {
    end_as(state::kUndone, "Put back by hand");
  } else if (hook == nullptr || !hook->can_undo()) {
    return fail("the hook {} {}; put {} back by hand, and say so with --no-hook", shown.hook(),
                hook == nullptr ? "is no longer in the config" : "has no undo_command",
                shown.target().name());
  } else if (!is_apply(action.call()) && action.has_call() && action.was_in_doubt()) {
    action.mutable_call()->set_reason(cause::kOperator);
    revive_call(action, moment.now, order.by(), with_note("It is to be undone", order) + ".");
  } else {
    intend_call(action, cause::kOperator, moment.now, order.by(),
                with_note("It is to be undone", order) + ".");
  }
  dispatch(Round(*this, moment));
  return {};
}

Result<> Recovery::mark_repaired(const Moment& moment, const std::string& id,
                                 const api::Order& order) {
  const auto found = journal_.actions().find(id);
  if (found == journal_.actions().end() || !holds_target(found->second) ||
      found->second.shown().dry_run())
    return fail("{} has nothing out of service", id);
  stored::Action& action = found->second;
  action.mutable_shown()->set_needs_repair(false);
  // A log that is behind has yet to tell of the fault's last moments.
  action.set_repaired_evidence_us(
      to_micros(moment.stale ? moment.now : engine_.evidence().now() + 1us));
  note(action, moment.now, order.by(), with_note("Marked repaired", order) + ".");
  const Round round(*this, moment);
  tend(round, action);
  dispatch(round);
  return {};
}

void Recovery::pause(Time now, const api::Order& order) {
  stored::Controls& controls = journal_.controls();
  std::string reason = order.note();
  if (controls.has_paused()) {
    // What a takeover has found must be seen before anybody resumes.
    if (order.by() != kByTakeover) return;
    if (controls.paused().by() != kByTakeover)
      reason += fmt::format(". {} had paused it before", controls.paused().by());
  }
  api::RecoveryStatus::Stop& stop = *controls.mutable_paused();
  *stop.mutable_since() = to_timestamp(now);
  stop.set_by(order.by());
  stop.set_reason(reason);
  touch(controls);
  spdlog::warn(with_note(order.by() + " has paused recovery", order));
  std::ignore = journal_.commit();
}

void Recovery::resume(const api::Order& order) {
  stored::Controls& controls = journal_.controls();
  if (!controls.has_paused()) return;
  controls.clear_paused();
  touch(controls);
  spdlog::warn(with_note(order.by() + " has resumed recovery", order));
  std::ignore = journal_.commit();
}

void Recovery::reset_breaker(const Moment& moment, const api::Order& order) {
  if (!journal_.controls().has_breaker()) return;
  recovery::reset_breaker(Round(*this, moment).situation, journal_.controls());
  spdlog::warn(with_note(order.by() + " has reset recovery's breaker", order));
  std::ignore = journal_.commit();
}

Result<std::string> Recovery::silence(const Moment& moment, const api::SilenceRequest& request) {
  Round round(*this, moment);
  // Evidence that is too new to act on will do for a comparison.
  round.situation.stale = moment.stale;
  auto id = add_silence(round.situation, request, journal_.silences());
  std::ignore = journal_.commit();
  return id;
}

Result<> Recovery::end_silence(const Moment& moment, const std::string& id,
                               const api::Order& order) {
  const auto found = journal_.silences().find(id);
  if (found == journal_.silences().end()) return {};
  FABRICSCOPE_TRY(recovery::end_silence(moment.now, order.by(), found->second));
  std::ignore = journal_.commit();
  return {};
}

}  // namespace fabricscope::recovery
