#include "analyzer/cli/output.h"

#include <unistd.h>

#include "common/base/text.h"
#include "common/daemon/settings.h"

namespace fabricscope::cli {

int complain(int status, const std::string& message) {
  fmt::print(stderr, "fabricscope: {}\n", printable(message));
  return status;
}

void tell_progress(const std::string& message) {
  if (::isatty(STDERR_FILENO) != 0) fmt::print(stderr, "{}\n", printable(message));
}

int print_answer(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return complain(kExitFailure, "cannot write the output: " + errno_text());
  }
  return 0;
}

}  // namespace fabricscope::cli
