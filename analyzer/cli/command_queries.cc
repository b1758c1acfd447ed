// The commands that print one reply of the analyzer.
#include <fmt/format.h>

#include "analyzer/cli/ask.h"
#include "analyzer/cli/render.h"
#include "analyzer/cli/render_balance.h"
#include "analyzer/cli/render_job.h"
#include "analyzer/cli/render_planes.h"
#include "common/daemon/settings.h"
#include "common/formats/time_text.h"

namespace fabricscope::cli {
namespace {

constexpr int kExitIncidentOpen = 3;

}  // namespace

int run_status(const Arguments& arguments) {
  api::Status reply;
  std::map<std::string, std::string> parameters;
  if (arguments.nics) parameters["limit"] = "1024";
  if (!arguments.hosts.empty())
    parameters["hosts"] = fmt::format("{}", fmt::join(arguments.hosts, " "));
  const int result = ask(arguments, "/v1/status" + query_of(parameters), reply, [&] {
    return render_status(reply, {arguments.nics, arguments.counters}, wall_time());
  });
  return result == 0 && arguments.check && !reply.open_incidents().empty() ? kExitIncidentOpen
                                                                           : result;
}

int run_coverage(const Arguments& arguments) {
  api::Coverage reply;
  return ask(arguments, "/v1/coverage", reply,
             [&] { return render_coverage(reply, arguments.all); });
}

int run_path(const Arguments& arguments) {
  api::Paths reply;
  const std::string target =
      fmt::format("/v1/path?src={}&dst={}", http::percent_encode(arguments.src),
                  http::percent_encode(arguments.dst));
  return ask(arguments, target, reply, [&] { return render_paths(reply, wall_time()); });
}

int run_port(const Arguments& arguments) {
  api::PortView reply;
  return ask(arguments, "/v1/port?name=" + http::percent_encode(arguments.port), reply,
             [&] { return render_port(reply, wall_time()); });
}

int run_balance(const Arguments& arguments) {
  api::Balance reply;
  return ask(arguments, "/v1/balance?switch=" + http::percent_encode(arguments.switch_name), reply,
             [&] { return render_balance(reply, wall_time()); });
}

int run_planes(const Arguments& arguments) {
  api::Planes reply;
  const std::string hosts = fmt::format("{}", fmt::join(arguments.hosts, " "));
  return ask(arguments, "/v1/planes" + query_of({{"hosts", hosts}}), reply,
             [&] { return render_planes(reply); });
}

int run_denylist(const Arguments& arguments) {
  api::Denylist reply;
  return ask(arguments, "/v1/denylist" + query_of({{"src", arguments.src}, {"dst", arguments.dst}}),
             reply, [&] { return render_denylist(reply, wall_time()); });
}

int run_jobs(const Arguments& arguments) {
  api::Jobs reply;
  return ask(arguments, "/v1/jobs", reply, [&] { return render_jobs(reply, wall_time()); });
}

int run_job(const Arguments& arguments) {
  if (arguments.id.empty()) {
    return complain(kExitBadInput,
                    "a job's ID, or `diagnose PATH`, is required; see `fabricscope job --help`");
  }
  std::string target = "/v1/jobs/" + http::percent_encode(arguments.id);
  if (!arguments.at.empty()) {
    const auto at = parse_time(arguments.at, wall_time());
    if (!at) return complain(kExitBadInput, "--at: " + at.error().message);
    target += "?at=" + http::percent_encode(format_time(*at));
  }
  api::JobView reply;
  return ask(arguments, target, reply, [&] { return render_job_view(reply, wall_time()); });
}

int run_top(const Arguments& arguments) {
  api::Top reply;
  return ask(arguments, fmt::format("/v1/top?by={}&limit={}", arguments.by, arguments.limit), reply,
             [&] { return render_top(reply); });
}

}  // namespace fabricscope::cli
