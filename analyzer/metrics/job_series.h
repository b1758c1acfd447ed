#pragma once

#include "analyzer/engine.h"
#include "analyzer/metrics/limits.h"
#include "common/daemon/metrics.h"

namespace fabricscope::analyzer {

// Counts the running jobs. Those in trouble, and then the largest, have series of their own.
void describe_jobs(const Engine& engine, std::span<const api::Incident> open,
                   const SeriesLimits& limits, Scrape& scrape);

}  // namespace fabricscope::analyzer
