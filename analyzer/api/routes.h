#pragma once

#include <functional>
#include <optional>
#include <string>

#include "analyzer/engine.h"
#include "analyzer/incidents/store.h"
#include "analyzer/job_history/job_history.h"
#include "analyzer/recovery/recovery.h"
#include "common/daemon/credentials.h"
#include "common/http/server.h"

namespace fabricscope::analyzer {

// What the API reads.
struct Sources {
  const Credentials& credentials;
  const std::string& upkeep_problem;
  const Engine& engine;
  IncidentStore& store;
  JobHistory& job_history;
  const recovery::Recovery& recovery;
  // Resolved, and not yet in the store.
  const std::vector<api::Incident>& unsaved;
  // Why the evidence is not current, if it is not.
  std::function<std::optional<std::string>()> stale;
};

void add_routes(http::Server& server, const Sources& sources);
void describe_metrics(const Sources& sources, Scrape& scrape);

}  // namespace fabricscope::analyzer
