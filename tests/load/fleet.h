#pragma once

#include <filesystem>

#include "common/http/url.h"
#include "tests/load/ledger.h"
#include "tests/load/model_agent.h"

namespace fabricscope::load {

struct FleetOptions {
  std::vector<http::Url> collectors;  // by address
  std::filesystem::path credentials;  // with ca.crt and enrol.token; empty for no TLS
  // Each agent waits for plans only until its next report, on the connection that it reports by. It
  // halves the descriptors, and asks for plans more often than real agents do.
  bool shares_connections = false;
  bool enrols = true;  // or else it signs their certificates with ca.key, which is quicker
  Duration longest_backoff = 4s;
};

// Runs a modelled agent for each host against real collectors, until SIGTERM or SIGINT and then
// until the spools are empty, or half a minute more. Prints its totals as JSON each second.
Result<Ledger> run_fleet(ModelFabric& fabric, const FleetOptions& options);

}  // namespace fabricscope::load
