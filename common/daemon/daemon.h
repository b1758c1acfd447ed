#pragma once

#include <functional>
#include <string>

#include "common/daemon/metrics.h"
#include "common/daemon/settings.h"
#include "common/http/server.h"

namespace fabricscope {

// The part of a daemon that is its own.
class Service {
 public:
  virtual ~Service() = default;

  // Adds routes and spawns tasks.
  virtual void start(http::Server& server) = 0;
  // Why the daemon is not doing its job; empty when it is.
  virtual std::string why_not_ready() const = 0;
  virtual void describe(Scrape& scrape) const = 0;
  // Runs on SIGHUP.
  virtual void reload() {}
  // Runs on SIGTERM or SIGINT, before the loop ends.
  virtual Task<> stop() = 0;
};

using ServiceFactory = std::function<Result<std::unique_ptr<Service>>(asio::io_context&)>;

// To standard error.
void start_logging(const std::string& level);

// What every daemon does: logs, claims its data directory, serves /metrics, /healthz and /readyz
// beside the service's routes, and stops cleanly on a signal. Returns the exit status.
int run_daemon(const Program& program, const DaemonSettings& settings, const ServiceFactory& make);

}  // namespace fabricscope
