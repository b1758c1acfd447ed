#include "common/process/command.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope {
namespace {

// What a child writes to one of its outputs.
struct ChildStream {
  Descriptor reader;  // closed at the end
  std::string text;

  // Returns the child's end.
  Result<Descriptor> open() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail("cannot make a pipe: {}", errno_text());
    reader = Descriptor(ends[0]);
    return Descriptor(ends[1]);
  }

  void read() {
    std::array<char, 16384> buffer{};
    const ssize_t count = ::read(reader.get(), buffer.data(), buffer.size());
    if (count > 0) text.append(buffer.data(), static_cast<size_t>(count));
    if (count == 0) reader = Descriptor();
  }
};

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1, nullptr);
  for (size_t at = 0; at < texts.size(); ++at) pointers[at] = texts[at].data();
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& settings) {
  std::vector<std::string> all = settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto replaces = [inherited = std::string_view(*entry)](std::string_view setting) {
      return inherited.starts_with(setting.substr(0, setting.find('=') + 1));
    };
    if (std::none_of(settings.begin(), settings.end(), replaces)) all.emplace_back(*entry);
  }
  return all;
}

Result<pid_t> spawn_into(std::vector<std::string>& argv, std::vector<std::string> environment,
                         ChildStream& output, ChildStream& errors) {
  const auto output_end = output.open();
  FABRICSCOPE_TRY(output_end);
  const auto errors_end = errors.open();
  FABRICSCOPE_TRY(errors_end);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output_end->get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, errors_end->get(), STDERR_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // Asio's sockets stay open across an exec.
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, argv[0].c_str(), &actions, &attributes,
                                   pointers_to(argv).data(), pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail("cannot run {}: {}", argv[0], errno_text(error));
  return child;
}

// Returns whether anything came.
bool read_child(ChildStream& output, ChildStream& errors, int wait_ms) {
  constexpr size_t kLongestComplaint = 400;
  std::array<pollfd, 2> ends = {pollfd{.fd = output.reader.get(), .events = POLLIN},
                                pollfd{.fd = errors.reader.get(), .events = POLLIN}};
  if (::poll(ends.data(), ends.size(), wait_ms) <= 0) return false;
  if (ends[0].revents != 0) output.read();
  if (ends[1].revents != 0) errors.read();
  errors.text.erase(0, errors.text.size() - std::min(errors.text.size(), kLongestComplaint));
  return true;
}

// Programs put their reason last, after any warnings.
std::string last_words(std::string_view errors) {
  errors = trim(errors);
  return errors.empty() ? "" : ": " + printable(errors.substr(errors.rfind('\n') + 1));
}

}  // namespace

Result<std::string> output_of(std::vector<std::string> argv, Duration limit, size_t most_bytes,
                              const std::stop_token& stop,
                              const std::vector<std::string>& settings) {
  constexpr int kSliceMs = 100;
  ChildStream output;
  ChildStream errors;
  const auto child = spawn_into(argv, environment_with(settings), output, errors);
  FABRICSCOPE_TRY(child);

  const auto deadline = std::chrono::steady_clock::now() + limit;
  int status = 0;
  while (output.text.size() <= most_bytes && !stop.stop_requested() &&
         std::chrono::steady_clock::now() < deadline) {
    if (read_child(output, errors, output.reader ? kSliceMs : 1) || output.reader) continue;
    const pid_t gone = ::waitpid(*child, &status, WNOHANG);
    if (gone == 0) continue;
    if (gone == *child && status == 0) return std::move(output.text);
    read_child(output, errors, 0);
    return fail("{} failed{}", argv[0], last_words(errors.text));
  }
  ::kill(-*child, SIGKILL);
  while (::waitpid(*child, &status, 0) < 0 && errno == EINTR) {
  }
  if (output.text.size() > most_bytes) return fail("{} printed over {} bytes", argv[0], most_bytes);
  return fail("{} did not finish in {}", argv[0], format_duration(limit));
}

}  // namespace fabricscope
