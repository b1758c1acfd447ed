#pragma once

#include <span>

#include "analyzer/job_paths/footprint.h"
#include "analyzer/localize/component_set.h"

namespace fabricscope::analyzer {

// What probes, whoever sent them, show of a job's links over a window.
struct LinkSurvey {
  // A link is covered by this many, which would show a loss of 3%.
  static constexpr double kFewestProbes = 100;

  uint32_t links = 0;
  uint32_t covered = 0;
  // The links whose probes were counted; of those, the ones that are covered, and the ones that
  // nearly surely are although traces do not show it.
  uint32_t counted = 0;
  uint32_t counted_covered = 0;
  uint32_t counted_likely = 0;
  std::vector<std::string> unprobed_nics;
  Tally probes;
  // Upper limits of the loss on the covered links.
  std::optional<double> worst_limit;
  std::optional<double> median_limit;
  // Sentences; empty where there is no such thing.
  std::string loss;
  std::string queue;
  std::optional<LinkId> lossy_link;  // that `loss` is about, if it is about one
  // Flows across the links where a loss of 0.1% could still hide.
  std::vector<FlowSlot> wanted;
  size_t work = 0;  // in about the time that a look at one port takes

  // Traffic that is spread over many links seldom meets the few that are left.
  bool has_coverage() const {
    return unprobed_nics.empty() && 10 * (counted_covered + counted_likely) >= 9 * counted;
  }
};

struct SurveyScope {
  const Evidence& evidence;
  const JobConnections& job;
  const Footprint& footprint;
  Interval window;
  double background;
  // Legs that cross one of these say nothing of their other links, and are left out.
  const ComponentSet& faults;
};

// Loss is looked for on all the links, and probes are counted on up to `most_counted`, evenly
// spread.
LinkSurvey survey_links(const SurveyScope& scope, std::span<const LinkId> links,
                        size_t most_counted);
// The same without `queue` and `wanted`, in half the time.
LinkSurvey survey_coverage(const SurveyScope& scope, std::span<const LinkId> links,
                           size_t most_counted);
// Gives only `loss`, `unprobed_nics` and `work`. It reads the links of the job's NICs, the one that
// was lossy `earlier`, and those that keep losing probes.
LinkSurvey review_links(const SurveyScope& scope, const LinkSurvey& earlier);

}  // namespace fabricscope::analyzer
