#include "agent/surveys/command.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

#include "common/base/files.h"

namespace fabricscope::agent {
namespace {

Result<pid_t> spawn_into(std::vector<std::string>& argv, int output) {
  std::vector<char*> arguments(argv.size() + 1, nullptr);
  for (size_t at = 0; at < argv.size(); ++at) arguments[at] = argv[at].data();
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  // Asio's sockets stay open across an exec.
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  pid_t child = 0;
  const int error =
      ::posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail("cannot run {}: {}", argv[0], errno_text(error));
  return child;
}

}  // namespace

Result<std::string> output_of(std::vector<std::string> argv, Duration limit, size_t most_bytes,
                              const std::stop_token& stop) {
  constexpr int kSliceMs = 100;
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail("cannot make a pipe: {}", errno_text());
  const Descriptor reader(ends[0]);
  const auto child = spawn_into(argv, Descriptor(ends[1]).get());
  FABRICSCOPE_TRY(child);

  const auto deadline = std::chrono::steady_clock::now() + limit;
  std::string output;
  std::array<char, 4096> buffer{};
  int status = 0;
  for (bool ended = false; output.size() <= most_bytes && !stop.stop_requested() &&
                           std::chrono::steady_clock::now() < deadline;) {
    pollfd readable{.fd = reader.get(), .events = POLLIN};
    if (!ended && ::poll(&readable, 1, kSliceMs) > 0) {
      const ssize_t count = ::read(reader.get(), buffer.data(), buffer.size());
      if (count > 0) output.append(buffer.data(), static_cast<size_t>(count));
      ended = count == 0;
    } else if (ended) {
      const pid_t gone = ::waitpid(*child, &status, WNOHANG);
      if (gone == *child && status == 0) return output;
      if (gone != 0) return fail("{} failed", argv[0]);
      std::this_thread::sleep_for(1ms);
    }
  }
  ::kill(*child, SIGKILL);
  while (::waitpid(*child, &status, 0) < 0 && errno == EINTR) {
  }
  if (output.size() > most_bytes) return fail("{} printed over {} bytes", argv[0], most_bytes);
  return fail("{} did not finish in {}", argv[0], format_duration(limit));
}

}  // namespace fabricscope::agent
