#include <cstdlib>

#include "analyzer/catch_up/retelling.h"
#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/remote.h"
#include "analyzer/cli/render.h"
#include "analyzer/cli/replay.h"
#include "common/base/files.h"
#include "common/daemon/settings.h"
#include "common/formats/time_text.h"

namespace fabricscope::cli {

namespace {

Result<std::unique_ptr<analyzer::LateShelf>> make_shelf() {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  std::string path = folder / "fabricscope-replay-XXXXXX";
  if (error || !Descriptor(::mkstemp(path.data())))
    return fail("cannot make a temporary file for late reports; set TMPDIR to a folder with room");
  return analyzer::LateShelf::create(path);
}

// Returns an exit status.
int read_into(Replay& replay, analyzer::Retelling& log, const Remote& remote) {
  while (!replay.done() && !log.has_ended()) {
    const auto told = log.next(replay.evidence());
    Result<> taken = told.map([](const wire::LogBatch*) {});
    if (told && *told != nullptr) {
      taken = replay.take(**told);
    } else if (const auto query = log.wanted(); told && query) {
      wire::LogBatch batch;
      if (const int status = remote.get("/v1/log?" + *query, batch); status != 0) return status;
      taken = log.take(std::move(batch));
    }
    if (!taken) return complain(kExitFailure, taken.error().message);
  }
  return 0;
}

}  // namespace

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

  auto shelf = make_shelf();
  if (!shelf) return complain(kExitFailure, shelf.error().message);
  analyzer::Retelling log({*from, *to}, 0, std::move(*shelf));
  Replay replay(*from, *to);
  if (const int status = read_into(replay, log, collector_of(arguments)); status != 0)
    return status;
  const api::Incidents found = replay.conclude();
  return print_answer(arguments.json ? http::to_json(found) : render_replay(found));
}

}  // namespace fabricscope::cli
