#pragma once

#include <span>

#include "analyzer/job_history/job_history.h"

namespace fabricscope::analyzer {

// The job as it was at `time`, with those of `incidents` that affected it then; nothing if the
// history has no such job. A fault is found some time after it begins, so for a time in between it
// answers with what was concluded once the fault had been found.
Result<std::optional<api::JobView>> look_back(JobHistory& history, const std::string& id, Time time,
                                              std::span<const api::Incident> incidents);

// Gives `view` all those of `incidents` that have affected the job since it started.
void add_incidents_of_run(std::span<const api::Incident> incidents, api::JobView& view);

}  // namespace fabricscope::analyzer
