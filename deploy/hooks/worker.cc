#include "deploy/hooks/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <sysexits.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::hooks {
namespace {

// Lets a step that keeps to the deadline say for itself what took so long.
constexpr auto kDeadlineGrace = 1s;
constexpr size_t kLongestSentence = 1000;

struct Tether {
  std::stop_source cut;
  std::mutex running_command;
};

Tether& tether() {
  static Tether only;
  return only;
}

// `parent` is a pipe that nothing writes to, and that only the parent holds open.
[[noreturn]] void watch_parent(int parent, std::chrono::steady_clock::time_point deadline) {
  pollfd end{.fd = parent, .events = POLLIN};
  int ready = -1;
  while (ready < 0) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(
        deadline + kDeadlineGrace - std::chrono::steady_clock::now());
    ready = ::poll(&end, 1, static_cast<int>(std::max<int64_t>(left.count(), 0)));
  }
  tether().cut.request_stop();
  tether().running_command.lock();
  ::_exit(report(ready == 0 ? unsure("it did not finish in time; raise --timeout")
                            : unsure("it was killed")));
}

}  // namespace

int report(const Outcome& outcome) {
  const std::string& words = outcome ? *outcome : outcome.error().message;
  const std::string line = printable(words.substr(0, kLongestSentence));
  // There may be nobody left to read it, which changes nothing.
  std::fputs((outcome ? line + ".\n" : "fabricscope-hook: " + line + "\n").c_str(),
             outcome ? stdout : stderr);
  std::fflush(stdout);
  if (outcome) return 0;
  if (outcome.error().kind == Setback::Kind::kUnsure) return EX_TEMPFAIL;
  return outcome.error().kind == Setback::Kind::kBadInput ? 2 : 1;
}

int run_in_worker(std::chrono::steady_clock::time_point deadline,
                  const std::function<Outcome()>& work) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> ends{};
  const pid_t child = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child < 0) return report(unsure("cannot start a process: {}", errno_text()));
  if (child == 0) {
    ::close(ends[1]);
    ::setsid();
    std::thread(watch_parent, ends[0], deadline).detach();
    return report(work());
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  return report(unsure("it died of signal {}", WTERMSIG(status)));
}

Result<CommandEnd> run_tethered(Command command) {
  const std::lock_guard lock(tether().running_command);
  if (tether().cut.stop_requested()) return fail("{} was not started", command.argv.at(0));
  return run_command(std::move(command), tether().cut.get_token());
}

}  // namespace fabricscope::hooks
