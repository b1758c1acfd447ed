#pragma once

#include <functional>
#include <optional>
#include <span>

#include "analyzer/evidence/tally.h"
#include "common/base/result.h"
#include "proto/api.pb.h"
#include "proto/report.pb.h"

namespace fabricscope::analyzer {

struct ReportTerms {
  Interval period;
  // How much of it there is evidence of, and the same times the hosts that there were.
  double watched_hours = 0;
  double host_hours = 0;
  uint32_t job_hosts = 0;
  Duration checkpoint_cost = 60s;
};

struct JobRun {
  Interval span;
  uint32_t hosts = 0;
};
// The run of the job with this id at about that time; nothing if it is not on record.
using FindJobRun = std::function<Result<std::optional<JobRun>>(const std::string& id, Time at)>;

// A failure is an incident that began in the period, is a page or a ticket, and was neither
// silenced nor found to be part of another. It is put down to its first suspect.
Result<api::Report> make_report(std::span<const api::Incident> incidents, const ReportTerms& terms,
                                const FindJobRun& find_run);

}  // namespace fabricscope::analyzer
