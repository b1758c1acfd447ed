#include "analyzer/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include <fmt/core.h>

#include "common/base/text.h"

namespace fabricscope::cli {
namespace {

// Losing its terminal is no reason to give up a run, so this does not throw as fmt::print does.
void write_progress(const std::string& text) { std::fputs(text.c_str(), stderr); }

bool can_rewrite_lines() {
  const char* terminal = ::secure_getenv("TERM");
  return ::isatty(STDERR_FILENO) != 0 && terminal != nullptr &&
         std::string_view(terminal) != "dumb";
}

// A line that wraps cannot be taken back.
size_t room_in_a_line() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col - 1U : 79U;
}

}  // namespace

Progress::Progress(Duration between_logged)
    : on_terminal_(can_rewrite_lines()), between_logged_(between_logged) {}

void Progress::rewrite(const std::string& text) {
  if (std::exchange(shown_, text) != text)
    write_progress("\r\033[K" + printable(text.substr(0, room_in_a_line())));
}

void Progress::tell(const std::string& text) {
  rewrite("");
  write_progress(fmt::format("{}  {}\n", format_time(wall_time()), printable(text)));
}

void Progress::show(Time now, const std::string& text) {
  if (logged_at_ == Time()) logged_at_ = now;
  if (on_terminal_) {
    rewrite(text);
  } else if (now - logged_at_ >= between_logged_) {
    logged_at_ = now;
    tell(text);
  }
}

}  // namespace fabricscope::cli
