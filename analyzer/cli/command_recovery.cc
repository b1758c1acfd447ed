// The commands for actions, silences and the report.
#include <thread>

#include "analyzer/cli/ask.h"
#include "analyzer/cli/render_recovery.h"
#include "analyzer/cli/render_report.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/daemon/settings.h"
#include "common/formats/time_text.h"

namespace fabricscope::cli {
namespace {

// As long as a hook may take by default.
constexpr Duration kWaitForHook = 35s;

template <class Reply>
int post_order(const Arguments& arguments, const std::string& target, Reply& reply) {
  api::Order order;
  order.set_by(operator_name(arguments));
  order.set_note(printable(arguments.recovery.note));
  order.set_no_hook(arguments.recovery.no_hook);
  return analyzer_of(arguments).post(target, order, reply, {});
}

std::string action_path(const std::string& id) { return "/v1/actions/" + http::percent_encode(id); }

// It waits for the hook, so that the operator sees what came of the order.
int order_action(const Arguments& arguments, const char* verb) {
  api::Action action;
  if (const int status = post_order(arguments, action_path(arguments.id) + verb, action))
    return status;
  const auto is_calling = [&] {
    return action.state() == "applying" || action.state() == "undoing";
  };
  const bool called = is_calling();
  if (called) tell_progress(fmt::format("Waiting for the hook {}.", action.hook()));
  const SmoothClock clock;
  for (const Time deadline = clock.now() + kWaitForHook; is_calling() && clock.now() < deadline;) {
    std::this_thread::sleep_for(100ms);
    if (const int status = analyzer_of(arguments).get(action_path(action.id()), action))
      return status;
  }
  const int status =
      print_answer(arguments.json ? http::to_json(action) : render_action_briefly(action));
  return called && (action.state() == "failed" || action.state() == "stuck") ? kExitFailure
                                                                             : status;
}

int order_recovery(const Arguments& arguments, const char* verb) {
  api::RecoveryStatus reply;
  if (const int status = post_order(arguments, fmt::format("/v1/recovery/{}", verb), reply))
    return status;
  return print_answer(arguments.json ? http::to_json(reply) : render_recovery(reply));
}

std::string list_query(const Arguments& arguments) {
  return fmt::format("?state={}&limit={}", arguments.recovery.state, arguments.recovery.limit);
}

Result<api::SilenceRequest> silence_request(const RecoveryArguments& arguments) {
  const auto length = parse_duration(arguments.length);
  if (!length) return fail("--for: {}", length.error().message);
  api::SilenceRequest request;
  request.set_seconds(static_cast<uint32_t>(*length / 1s));
  for (const std::string& it : arguments.components) request.add_components(printable(it));
  request.set_reason(printable(arguments.note));
  if (arguments.from.empty() || arguments.from == "now") return request;
  const Time now = wall_time();
  // An age would be in the past, which is not what anyone means here.
  const auto delay = parse_duration(arguments.from);
  const auto start = delay ? now + *delay : parse_time(arguments.from, now);
  if (!start) return fail("--from: {}", start.error().message);
  if (*start < now - 1min) return fail("--from: {} has passed", format_time(*start));
  *request.mutable_starts_at() = to_timestamp(*start);
  return request;
}

}  // namespace

int run_actions(const Arguments& arguments) {
  if (!arguments.id.empty()) {
    api::Action reply;
    return ask(arguments, action_path(arguments.id), reply, [&] { return render_action(reply); });
  }
  api::Actions reply;
  return ask(arguments, "/v1/actions" + list_query(arguments), reply,
             [&] { return render_actions(reply, wall_time()); });
}

int run_approve(const Arguments& arguments) { return order_action(arguments, "/approve"); }
int run_undo(const Arguments& arguments) { return order_action(arguments, "/undo"); }
int run_repaired(const Arguments& arguments) { return order_action(arguments, "/repaired"); }

int run_recovery(const Arguments& arguments) {
  api::RecoveryStatus reply;
  return ask(arguments, "/v1/recovery", reply, [&] { return render_recovery(reply); });
}

int run_recovery_pause(const Arguments& arguments) { return order_recovery(arguments, "pause"); }
int run_recovery_resume(const Arguments& arguments) { return order_recovery(arguments, "resume"); }
int run_recovery_reset(const Arguments& arguments) { return order_recovery(arguments, "reset"); }

int run_silence(const Arguments& arguments) {
  api::Silence reply;
  int status = 0;
  if (!arguments.id.empty()) {
    status =
        post_order(arguments, "/v1/silences/" + http::percent_encode(arguments.id) + "/end", reply);
  } else if (arguments.recovery.components.empty()) {
    return complain(kExitBadInput,
                    "a COMPONENT, or --end ID, is required; see `fabricscope silence --help`");
  } else if (auto request = silence_request(arguments.recovery)) {
    request->set_by(operator_name(arguments));
    status = analyzer_of(arguments).post("/v1/silences", *request, reply, {});
  } else {
    return complain(kExitBadInput, request.error().message);
  }
  if (status != 0) return status;
  return print_answer(arguments.json ? http::to_json(reply) : render_silence(reply));
}

int run_silences(const Arguments& arguments) {
  if (!arguments.id.empty()) {
    api::Silence reply;
    return ask(arguments, "/v1/silences/" + http::percent_encode(arguments.id), reply,
               [&] { return render_silence(reply); });
  }
  api::Silences reply;
  return ask(arguments, "/v1/silences" + list_query(arguments), reply,
             [&] { return render_silences(reply); });
}

int run_report(const Arguments& arguments) {
  const ReportArguments& terms = arguments.report;
  if (terms.csv && arguments.json) return complain(kExitBadInput, "--csv excludes --json");
  const auto cost = parse_duration(terms.checkpoint_cost);
  if (!cost) return complain(kExitBadInput, "--checkpoint-cost: " + cost.error().message);
  std::string target =
      fmt::format("/v1/report?since={}&until={}&checkpoint_seconds={}",
                  http::percent_encode(terms.since), http::percent_encode(terms.until), *cost / 1s);
  if (terms.job_hosts > 0) target += fmt::format("&job_hosts={}", terms.job_hosts);
  api::Report reply;
  if (!terms.csv) return ask(arguments, target, reply, [&] { return render_report(reply); });
  if (const int status = analyzer_of(arguments).get(target, reply)) return status;
  if (reply.has_stale()) complain(0, reply.stale());
  for (const std::string& warning : reply.warnings()) complain(0, warning);
  return print_answer(report_as_csv(reply));
}

}  // namespace fabricscope::cli
