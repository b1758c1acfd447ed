#pragma once

#include <span>

namespace fabricscope::agent::doctor {

bool is_asked_for(std::span<const char* const> command_line);

// Reads the settings, checks the host and prints what it found. Returns the exit status.
int run(std::span<const char* const> command_line);

}  // namespace fabricscope::agent::doctor
