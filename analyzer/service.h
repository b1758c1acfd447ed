#pragma once

#include "analyzer/archive/retention_settings.h"
#include "analyzer/on_call/alert_settings.h"
#include "analyzer/recovery/policy.h"
#include "common/base/time.h"
#include "common/daemon/daemon.h"

namespace fabricscope::analyzer {

struct Config {
  DaemonSettings daemon;
  Duration job_history = std::chrono::days(30);
  archive::RetentionSettings retention;
  recovery::Policy recovery;
  AlertSettings alertmanager;
};

// The analyzer's dealings with the world: the collector's log, its own store, its API, its
// hooks and its alerts.
Result<std::unique_ptr<Service>> make_service(asio::io_context& io, const Config& config,
                                              const Credentials& credentials);

}  // namespace fabricscope::analyzer
