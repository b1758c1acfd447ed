#pragma once

#include <functional>
#include <string>

#include "common/daemon/credentials.h"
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
  // Whether its other threads have run this lately. The watchdog is fed only while they have.
  virtual bool is_alive(Duration /*within*/) const { return true; }
  virtual void on_new_credentials() {}
  // Why a changed config or changed credentials are not in use; empty when they are.
  virtual void set_upkeep_problem(const std::string& /*problem*/) {}
  // Runs on a SIGHUP that leaves the config as it is.
  virtual void reload() {}
  // Whether it can go on only by starting afresh.
  virtual bool must_start_over() const { return false; }
  // Runs before the loop ends: on SIGTERM or SIGINT, or to take up a new config.
  virtual Task<> stop() = 0;
};

// The credentials outlive the service, and are kept up to date.
using ServiceFactory =
    std::function<Result<std::unique_ptr<Service>>(asio::io_context&, const Credentials&)>;

// To standard error.
void start_logging(const std::string& level);

// What every daemon does: logs, claims its data directory, serves /metrics, /healthz and /readyz
// beside the service's routes, keeps systemd informed, reloads on SIGHUP, and stops cleanly on
// SIGTERM. Returns the exit status.
int run_daemon(const Program& program, const DaemonSettings& settings, const ServiceFactory& make);

}  // namespace fabricscope
