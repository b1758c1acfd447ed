#pragma once

#include <filesystem>

#include "collector/jobs/scheduler.h"
#include "collector/planning/options.h"
#include "common/daemon/settings.h"

namespace fabricscope::collector {

struct Config {
  DaemonSettings daemon;
  std::filesystem::path topology;
  Duration retention = 6h;
  ProbeOptions probes;
  std::vector<Scheduler> schedulers;
};

// The collector's flags and keys, which write into `config`.
Program describe_program(Config& config);

}  // namespace fabricscope::collector
