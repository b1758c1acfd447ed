// The files that a job leaves, as `job diagnose` takes them: detected, read and examined together.

#include <cmath>

#include "analyzer/jobs/diagnosis.h"
#include "common/jobs/log_event.h"
#include "common/jobs/log_text.h"
#include "common/jobs/pickle.h"
#include "tests/fuzz/targets.h"

namespace fabricscope::fuzz {
namespace {

void try_pickle(std::string_view bytes, Reached& reached) {
  jobs::Pickle pickle;
  if (!jobs::starts_like_pickle(bytes) ||
      !accepted(jobs::read_pickle(bytes, pickle), "pickle", reached)) {
    return;
  }
  const auto is_item = [&](uint32_t id) {
    return id == jobs::Pickle::kEnd || id < pickle.items.size();
  };
  bool sound = pickle.root < pickle.values.size();
  for (const auto& it : pickle.values) sound &= is_item(it.first) && is_item(it.last);
  for (const auto& it : pickle.items) sound &= it.value < pickle.values.size() && is_item(it.next);
  require(sound, "a pickle refers only to its own values");
}

// As an agent follows a log, and the analyzer takes its events.
void try_log_events(std::string_view text, Reached& reached) {
  jobs::NcclLogParser parser;
  jobs::log_text::for_each_line(text, [&](std::string_view line, bool whole) {
    for (const jobs::NcclMessage& message : parser.parse(line, whole)) {
      const auto event = jobs::to_event(message);
      if (!event) continue;
      reached.insert("log event");
      require_sendable(*event);
      require(jobs::from_event(*event).event.index() == message.event.index(),
              "an event keeps its kind", line);
    }
  });
}

}  // namespace

Reached fuzz_jobs(std::string_view input) {
  Reached reached;
  // These read the input where it lies, so that a step past its end is seen.
  try_pickle(input, reached);
  try_log_events(input, reached);

  std::vector<std::string> paths;
  for (const std::string_view file : files_in(input))
    paths.push_back(write_scratch(fmt::format("trace_{}", paths.size()), file));
  const auto diagnosis = jobs::diagnose_files(paths);
  require(diagnosis.has_value(), "files that can be opened get a diagnosis");
  require_sendable(*diagnosis);
  require(!diagnosis->verdict().empty() && !diagnosis->summary().empty(), "there is a verdict");
  require(std::isfinite(diagnosis->slowdown().number_value()), "a slowdown is a number");
  require(diagnosis->verdict() == "inconclusive" || !diagnosis->formats().empty(),
          "a verdict rests on a file", diagnosis->verdict());
  for (const auto& it : diagnosis->formats()) reached.insert(it.format());
  return reached;
}

}  // namespace fabricscope::fuzz
