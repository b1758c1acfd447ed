#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"

namespace fabricscope {

// The program `argv[0]`, which is run with no shell. It is killed, with its children, if it takes
// longer than `limit` or prints more than `most_bytes`.
struct Command {
  std::vector<std::string> argv;
  Duration limit{};
  size_t most_bytes = 0;
  // NAME=VALUE, in place of what our own environment says.
  std::vector<std::string> settings;
  std::string input;
  // It may then print any amount, of which the last `most_bytes` are kept.
  bool keeps_the_end = false;
};

struct CommandEnd {
  std::optional<int> status;  // nothing if it was killed
  std::string output;
  std::string errors;   // the end of its standard error
  std::string problem;  // in words; empty if its status is 0
};

// Fails only if the program cannot be started.
Result<CommandEnd> run_command(Command command, const std::stop_token& stop);

// What it printed, if it exits with 0.
Result<std::string> output_of(std::vector<std::string> argv, Duration limit, size_t most_bytes,
                              const std::stop_token& stop,
                              const std::vector<std::string>& settings = {});

// The last line that is not blank, made printable. Programs put their conclusion there.
std::string last_line(std::string_view text);

}  // namespace fabricscope
