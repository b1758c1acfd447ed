#include "analyzer/recovery_service.h"

#include <array>

#include <boost/asio/post.hpp>

#include "analyzer/recovery/action.h"
#include "analyzer/recovery/hooks.h"
#include "analyzer/recovery/silences.h"
#include "common/base/trusted_time.h"
#include "common/http/message.h"

namespace fabricscope::analyzer {
namespace {

constexpr Duration kHooksMayFinishIn = 5s;
// In the order of HookOutcome::Kind.
constexpr std::array kOutcomeNames = {"done", "failed", "not_heard", "in_doubt"};

// Protobuf indents what it writes, and has escaped any line break within a string.
std::string on_one_line(const std::string& json) {
  std::string line;
  bool is_indent = false;
  for (const char letter : json) {
    is_indent = letter == '\n' || (is_indent && letter == ' ');
    if (!is_indent) line += letter;
  }
  return line + '\n';
}

}  // namespace

RecoveryService::RecoveryService(asio::io_context& io, recovery::Policy policy,
                                 recovery::Journal journal, Engine& engine, Staleness stale,
                                 std::filesystem::path state_dir)
    : io_(io),
      stale_(std::move(stale)),
      state_dir_(std::move(state_dir)),
      recovery_(std::move(policy), std::move(journal), engine, trusted_time()) {
  for (const recovery::Hook& hook : recovery_.policy().hooks) {
    for (const char* outcome : kOutcomeNames) outcomes_[{hook.name, outcome}] = 0;
  }
}

recovery::Moment RecoveryService::moment() const {
  std::optional<std::string> why = duty_.stands_by();
  if (!why) why = stale_();
  if (!why) why = duty_.doubt(std::chrono::steady_clock::now());
  return {trusted_time(), why};
}

Task<> RecoveryService::keep_time() {
  for (;;) {
    co_await sleep_for(1s);
    if (!stepped_) step();
    stepped_ = false;
  }
}

void RecoveryService::step() {
  if (stopping_) return;
  stepped_ = true;
  recovery_.step(moment());
  if (const std::string& problem = recovery_.journal().problem(); problem.empty()) {
    journal_retry_.succeeded();
  } else {
    journal_retry_.failed(problem);
  }
  start_calls();
}

void RecoveryService::start_calls() {
  for (const recovery::HookCall& call : recovery_.take_calls()) {
    const auto thread = threads_.emplace(threads_.end());
    *thread = std::jthread([this, thread, call, json = on_one_line(http::to_json(call.request))](
                               const std::stop_token& stop) {
      const recovery::HookOutcome outcome =
          call.hook->webhook ? recovery::send_webhook(call, json, stop)
                             : recovery::run_hook_command(call, json, state_dir_, stop);
      asio::post(io_, [this, thread, call, outcome] { conclude(thread, call, outcome); });
    });
  }
}

void RecoveryService::conclude(Threads::iterator thread, const recovery::HookCall& call,
                               const recovery::HookOutcome& outcome) {
  threads_.erase(thread);
  ++outcomes_[{call.hook->name, kOutcomeNames.at(outcome.kind)}];
  recovery_.on_outcome(trusted_time(), call.request.action_id(), outcome);
  concluded_.notify();
}

Task<> RecoveryService::stop() {
  stopping_ = true;
  const SmoothClock clock;
  const Time deadline = clock.now() + kHooksMayFinishIn;
  while (!threads_.empty() && clock.now() < deadline)
    co_await concluded_.wait(deadline - clock.now());
}

void RecoveryService::describe(Scrape& scrape) const {
  namespace state = recovery::state;
  const recovery::Journal& journal = recovery_.journal();
  scrape.gauge("recovery_live", "Whether hooks are called, and it is no dry run.",
               recovery_.policy().live ? 1 : 0);
  scrape.gauge("recovery_paused", "Whether an operator has paused recovery.",
               journal.controls().has_paused() ? 1 : 0);
  scrape.gauge("recovery_breaker_tripped", "Whether a mass event keeps actions from beginning.",
               journal.controls().has_breaker() ? 1 : 0);
  std::map<std::string, double> open;
  for (const char* name : {state::kRefused, state::kAwaitingApproval, state::kWouldApply,
                           state::kApplying, state::kVerifying, state::kIneffective,
                           state::kApplied, state::kUndoing, state::kOnTrial, state::kStuck})
    open[name] = 0;
  double flagged = 0;
  for (const auto& [id, action] : journal.actions()) {
    if (recovery::is_open(action)) ++open[action.shown().state()];
    flagged += action.shown().has_flag() ? 1 : 0;
  }
  for (const auto& [name, count] : open)
    scrape.gauge("recovery_actions", "Actions that are not over.", count, {{"state", name}});
  scrape.gauge("recovery_actions_flagged", "Actions that a person should look at.", flagged);
  for (const auto& [key, count] : outcomes_) {
    scrape.counter("recovery_hook_calls_total", "Attempts to call a hook.", count,
                   {{"hook", key.first}, {"outcome", key.second}});
  }
  const auto is_active = [](const auto& it) {
    return it.second.shown().state() == recovery::silence_state::kActive;
  };
  scrape.gauge("silences_active", "Silences that are in force.",
               static_cast<double>(std::ranges::count_if(journal.silences(), is_active)));
}

}  // namespace fabricscope::analyzer
