#pragma once

#include <functional>
#include <optional>
#include <string>

#include "analyzer/api/status.h"
#include "analyzer/archive/archive.h"
#include "analyzer/engine.h"
#include "analyzer/incidents/store.h"
#include "analyzer/job_history/job_history.h"
#include "analyzer/on_call/watch_log.h"
#include "analyzer/recovery/recovery.h"
#include "analyzer/ticket/hardware_log.h"
#include "common/daemon/credentials.h"
#include "common/http/server.h"

namespace fabricscope::analyzer {

// What the API reads.
struct Sources {
  const Credentials& credentials;
  const std::string& upkeep_problem;
  const Engine& engine;
  StatusKeeper& status;
  IncidentStore& store;
  JobHistory& job_history;
  WatchLog& watch_log;
  ticket::HardwareLog& hardware;
  archive::Archive& archive;
  const recovery::Recovery& recovery;
  // Resolved, and not yet in the store.
  const std::vector<api::Incident>& unsaved;
  // Why the evidence is not current, if it is not.
  std::function<std::optional<std::string>()> stale;
  std::function<std::vector<std::string>()> alert_warnings;
};

// Says in the reply if the evidence is not current.
template <class Message>
http::Response reply(const Sources& sources, const http::Request& request, Message message) {
  if (const auto stale = sources.stale()) message.set_stale(*stale);
  return http::reply(request, message);
}

// Lets other requests and the log go between the steps that it takes.
Task<> wait_for_a_survey(const Sources& sources);

std::optional<http::Response> refuse_before_a_topology(const Sources& sources);

void add_routes(http::Server& server, const Sources& sources);

}  // namespace fabricscope::analyzer
