#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/remote.h"
#include "analyzer/cli/render.h"
#include "analyzer/cli/replay.h"
#include "common/daemon/settings.h"
#include "common/formats/time_text.h"

namespace fabricscope::cli {

int run_replay(const Arguments& arguments) {
  const Time now = wall_time();
  const Result<Time> from = parse_time(arguments.from, now);
  if (!from) return complain(kExitBadInput, "--from: " + from.error().message);
  const Result<Time> to = parse_time(arguments.to, now);
  if (!to) return complain(kExitBadInput, "--to: " + to.error().message);
  if (*from > *to) {
    return complain(kExitBadInput, fmt::format("--from ({}) is after --to ({})", format_time(*from),
                                               format_time(*to)));
  }

  const Remote remote = collector_of(arguments);
  Replay replay(*from, *to);
  std::string target = fmt::format("/v1/log?since={}", to_micros(std::max(*from, Time())));
  while (!replay.done()) {
    wire::LogBatch batch;
    if (const int status = remote.get(target, batch); status != 0) return status;
    if (const auto taken = replay.take(std::move(batch)); !taken) {
      return complain(kExitFailure, taken.error().message);
    }
    target = fmt::format("/v1/log?after={}", replay.cursor());
  }
  const api::Incidents found = replay.conclude();
  return print_answer(arguments.json ? http::to_json(found) : render_replay(found));
}

}  // namespace fabricscope::cli
