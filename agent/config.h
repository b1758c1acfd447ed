#pragma once

#include <filesystem>
#include <string>

#include "agent/nics/selection.h"
#include "common/daemon/settings.h"

namespace fabricscope::agent {

struct Config {
  DaemonSettings daemon;
  std::string name;
  http::Url collector;
  std::string collector_token;
  std::filesystem::path sysfs_root = "/sys";
  std::filesystem::path nccl_conf = "/etc/nccl.conf";
  SelectionOptions selection;
};

// The agent's flags and keys, which write into `config`.
Program describe_program(Config& config);

}  // namespace fabricscope::agent
