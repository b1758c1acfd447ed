#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "deploy/hooks/outcome.h"
#include "proto/hook.pb.h"

namespace fabricscope::hooks {

// The value of each flag, by its name. One that takes no value is there only if it was given.
using FlagValues = std::map<std::string, std::string>;

// One attempt. No other attempt of the same hook runs meanwhile.
struct Call {
  api::HookRequest request;
  FlagValues flags;
  std::filesystem::path folder;  // this hook's own, in the state directory
  std::chrono::steady_clock::time_point deadline;

  Duration time_left() const {
    return std::chrono::floor<Duration>(deadline - std::chrono::steady_clock::now());
  }
};

struct Flag {
  std::string name;        // without its dashes
  std::string value_name;  // empty if it takes no value
  std::string help;
  std::string usual;
  std::vector<std::string> choices;  // empty for any value
};

struct Hook {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  Outcome (*apply)(const Call&) = nullptr;
  Outcome (*undo)(const Call&) = nullptr;
};

Hook slurm_drain_hook();
Hook kubernetes_taint_hook();
Hook gnmi_port_hook();
Hook infiniband_port_hook();
Hook checkpoint_hook();

inline std::vector<Hook> all_hooks() {
  return {slurm_drain_hook(), kubernetes_taint_hook(), gnmi_port_hook(), infiniband_port_hook(),
          checkpoint_hook()};
}

}  // namespace fabricscope::hooks
