#pragma once

#include <filesystem>
#include <set>

#include "collector/jobs/scheduler.h"
#include "collector/planning/options.h"
#include "collector/retention.h"
#include "collector/store/clickhouse_settings.h"
#include "common/daemon/settings.h"

namespace fabricscope::collector {

struct FleetOptions {
  // Long enough for a collector's outage or a host's repair.
  Duration certificate_life = 30 * 24h;
  // For hosts that keep no key: the name of an agent that has been silent this long is anyone's.
  std::optional<Duration> free_names_after;
  std::set<std::string> pollers;
  Duration probe_key_life = 24h;  // zero for ever
};

struct Config {
  DaemonSettings daemon;
  std::filesystem::path topology;
  Duration retention = 6h;
  uint64_t retention_bytes = Retention::kDefaultBytes;
  ProbeOptions probes;
  std::vector<Scheduler> schedulers;
  FleetOptions fleet;
  ClickHouseSettings clickhouse;  // with no URL, the log is in SQLite
};

// The collector's flags and keys, which write into `config`.
Program describe_program(Config& config);

}  // namespace fabricscope::collector
