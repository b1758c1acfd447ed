// `fabricscope probes` and `fabricscope agents`
#include <set>
#include <thread>

#include "analyzer/cli/ask.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/daemon/settings.h"
#include "common/fabric/naming.h"
#include "common/formats/host_list.h"
#include "common/formats/time_text.h"
#include "proto/fleet.pb.h"

namespace fabricscope::cli {
namespace {

// Long enough for an agent that has died meanwhile to count as silent.
constexpr Duration kAgentsFollowWithin = 40s;

Remote keeper_of_fleet(const Arguments& arguments) {
  return arguments.asks_collector ? collector_of(arguments) : analyzer_of(arguments);
}

template <class Names>
std::string hosts_text(const Names& names) {
  return list_of({names.begin(), names.end()}, 8);
}

api::FleetOrder fleet_order(const Arguments& arguments) {
  api::FleetOrder order;
  for (const std::string& it : arguments.hosts) order.add_hosts(printable(it));
  order.set_by(operator_name(arguments));
  order.set_reason(printable(arguments.recovery.note));
  return order;
}

std::string render_probing(const api::Probing& probing) {
  std::string text =
      probing.pauses().empty()
          ? "No probes are paused.\n"
          : fmt::format("{} of {} paused, with their devices released.\n",
                        format_count(probing.agents_paused()), count_of(probing.agents(), "agent"));
  Table pauses({"HOSTS", "SINCE", "UNTIL", "BY", "REASON"});
  for (const api::Pause& it : probing.pauses()) {
    pauses.add({it.hosts().empty() ? "all" : hosts_text(it.hosts()),
                format_time(from_timestamp(it.since())),
                it.has_until() ? format_time(from_timestamp(it.until())) : "resumed", it.by(),
                it.reason()});
  }
  if (!probing.pauses().empty()) text += "\n" + pauses.text() + "\n";
  if (!probing.waiting().empty()) text += wrap(hosts_text(probing.waiting()), "Yet to follow: ");
  if (!probing.silent().empty())
    text += wrap(hosts_text(probing.silent()), "Silent, and not told: ");
  if (probing.key_state() != "steady")
    return text + "The probe key is being replaced, which takes a minute.\n";
  return text + fmt::format("The probe key has been in use since {}.\n",
                            format_time(from_timestamp(probing.key_since())));
}

// A script goes on to unload a driver when this returns, so it waits for the agents' word.
int order_and_await(const Arguments& arguments, const char* verb, const api::FleetOrder& order) {
  const Remote remote = keeper_of_fleet(arguments);
  api::Probing probing;
  if (const int status = remote.post(fmt::format("/v1/probes/{}", verb), order, probing, {}))
    return status;
  std::set<std::string> named;
  for (const std::string& text : arguments.hosts) {
    for (const std::string& it : expand_host_list(text).value_or(std::vector{text}))
      named.insert(stem_of_name(it));
  }
  const auto has_any = [&](const auto& agents) {
    return std::any_of(agents.begin(), agents.end(), [&](const std::string& it) {
      return named.empty() || named.contains(stem_of_name(it));
    });
  };
  const SmoothClock clock;
  const Time deadline = clock.now() + kAgentsFollowWithin;
  if (has_any(probing.waiting())) tell_progress("Waiting for the agents.");
  while (has_any(probing.waiting()) && clock.now() < deadline) {
    std::this_thread::sleep_for(250ms);
    if (const int status = remote.get("/v1/probes", probing)) return status;
  }
  const int status =
      print_answer(arguments.json ? http::to_json(probing) : render_probing(probing));
  if (!has_any(probing.waiting()) && (named.empty() || !has_any(probing.silent()))) return status;
  return complain(kExitFailure,
                  "the order stands, but not every agent has said that it follows it");
}

std::string render_agents(const api::Enrolments& enrolments) {
  if (enrolments.agents().empty()) return "No agent has enrolled.\n";
  Table table({"AGENT", "STATE", "SINCE", "CERTIFICATE UNTIL", "KEY"});
  for (const api::Enrolments::Agent& it : enrolments.agents()) {
    table.add({it.name(), it.state(), format_time(from_timestamp(it.since())),
               it.has_until() ? format_time(from_timestamp(it.until())) : "-",
               it.key().empty() ? "-" : it.key().substr(0, 16)});
  }
  return table.text();
}

int order_agents(const Arguments& arguments, const char* verb, const char* outcome) {
  api::Enrolments reply;
  if (const int status = keeper_of_fleet(arguments).post(fmt::format("/v1/agents/{}", verb),
                                                         fleet_order(arguments), reply, {}))
    return status;
  return print_answer(arguments.json ? http::to_json(reply)
                                     : wrap(hosts_text(arguments.hosts) + outcome, ""));
}

}  // namespace

int run_probes(const Arguments& arguments) {
  api::Probing reply;
  if (const int status = keeper_of_fleet(arguments).get("/v1/probes", reply)) return status;
  return print_answer(arguments.json ? http::to_json(reply) : render_probing(reply));
}

int run_probes_pause(const Arguments& arguments) {
  api::FleetOrder order = fleet_order(arguments);
  if (!arguments.pause_for.empty()) {
    const auto length = parse_duration(arguments.pause_for);
    if (!length || *length == Duration())
      return complain(kExitBadInput,
                      "--for: " + (length ? "it is no time" : length.error().message));
    order.set_seconds(static_cast<uint32_t>(*length / 1s));
  }
  return order_and_await(arguments, "pause", order);
}

int run_probes_resume(const Arguments& arguments) {
  return order_and_await(arguments, "resume", fleet_order(arguments));
}

int run_probes_rotate_key(const Arguments& arguments) {
  api::Probing reply;
  if (const int status = keeper_of_fleet(arguments).post("/v1/probes/rotate-key",
                                                         fleet_order(arguments), reply, {}))
    return status;
  return print_answer(arguments.json ? http::to_json(reply) : render_probing(reply));
}

int run_agents(const Arguments& arguments) {
  api::Enrolments reply;
  if (const int status = keeper_of_fleet(arguments).get("/v1/agents", reply)) return status;
  return print_answer(arguments.json ? http::to_json(reply) : render_agents(reply));
}

int run_agents_forget(const Arguments& arguments) {
  return order_agents(arguments, "forget", " may enrol again, with an enrolment token.");
}

int run_agents_revoke(const Arguments& arguments) {
  return order_agents(arguments, "revoke",
                      " can neither report nor enrol. A host that was broken into still knows the "
                      "enrolment token and the probe key, so replace those too.");
}

}  // namespace fabricscope::cli
