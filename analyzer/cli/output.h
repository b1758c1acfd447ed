#pragma once

#include <string>

namespace fabricscope::cli {

// Prints the message on standard error, and returns `status`.
int complain(int status, const std::string& message);

// Says what a wait is for, on standard error, if that is a terminal.
void tell_progress(const std::string& message);

// Prints the answer, and returns the exit status.
int print_answer(const std::string& text);

}  // namespace fabricscope::cli
