#include <fmt/format.h>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/remote.h"
#include "analyzer/cli/render.h"
#include "common/base/text.h"
#include "common/daemon/settings.h"
#include "common/formats/host_list.h"

namespace fabricscope::cli {
namespace {

// The analyzer probes on while it sees loss that it has not located.
constexpr Duration kCheckOvertime = 35s;

}  // namespace

int run_check(const Arguments& arguments) {
  const auto hosts = expand_host_list(fmt::format("{}", fmt::join(arguments.hosts, " ")));
  if (!hosts) return complain(kExitBadInput, hosts.error().message);
  api::CheckRequest request;
  request.mutable_hosts()->Add(hosts->begin(), hosts->end());
  request.set_seconds(arguments.seconds);

  tell_progress(fmt::format("Probing {} for {} s, or longer if there is loss to locate...",
                            count_of(hosts->size(), "host"), arguments.seconds));
  const Remote remote = analyzer_of(arguments);
  api::Check check;
  const Duration hold = arguments.seconds * 1s + kCheckOvertime;
  if (const int status = remote.post("/v1/check", request, check, hold); status != 0) return status;
  return print_answer(arguments.json ? http::to_json(check) : render_check(check, wall_time()));
}

}  // namespace fabricscope::cli
