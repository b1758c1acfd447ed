#pragma once

#include <optional>
#include <string>
#include <vector>

#include "deploy/hooks/hook.h"

namespace fabricscope::hooks {

// What the command line asks for: a hook to run, or else a text to print.
struct Arguments {
  std::optional<Hook> hook;
  FlagValues flags;
  std::filesystem::path state_dir;
  Duration timeout{};
  std::string text;
};

// `words` follow the program's name. CLI11 would double the time that this program takes to build.
Step<Arguments> read_arguments(const std::vector<std::string>& words);

}  // namespace fabricscope::hooks
