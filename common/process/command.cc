#include "common/process/command.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope {
namespace {

constexpr size_t kLongestComplaint = 400;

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

  void keep_last(size_t bytes) { text.erase(0, text.size() - std::min(text.size(), bytes)); }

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

// Unlike a pipe it cannot fill, and the child has it whole even if we die.
Result<Descriptor> file_holding(std::string_view text) {
  Descriptor file(::memfd_create("input", MFD_CLOEXEC));
  if (!file || ::pwrite(file.get(), text.data(), text.size(), 0) != std::ssize(text))
    return fail("cannot hold a command's input: {}", errno_text());
  return file;
}

Result<pid_t> spawn_into(std::vector<std::string>& argv, std::vector<std::string> environment,
                         const Descriptor& input, ChildStream& output, ChildStream& errors) {
  const auto output_end = output.open();
  FABRICSCOPE_TRY(output_end);
  const auto errors_end = errors.open();
  FABRICSCOPE_TRY(errors_end);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output_end->get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, errors_end->get(), STDERR_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  // Asio's sockets stay open across an exec.
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  // The daemons ignore SIGPIPE, which a script's pipelines rely on.
  sigset_t usual;
  ::sigemptyset(&usual);
  ::sigaddset(&usual, SIGPIPE);
  ::posix_spawnattr_setsigdefault(&attributes, &usual);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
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
  std::array<pollfd, 2> ends = {pollfd{.fd = output.reader.get(), .events = POLLIN},
                                pollfd{.fd = errors.reader.get(), .events = POLLIN}};
  if (::poll(ends.data(), ends.size(), wait_ms) <= 0) return false;
  if (ends[0].revents != 0) output.read();
  if (ends[1].revents != 0) errors.read();
  errors.keep_last(kLongestComplaint);
  return true;
}

std::string why_it_failed(const std::string& program, int status, std::string_view errors) {
  const std::string words = last_line(errors);
  if (WIFSIGNALED(status)) {
    return fmt::format("{} died of signal {}{}{}", program, WTERMSIG(status),
                       words.empty() ? "" : ": ", words);
  }
  return words.empty() ? fmt::format("{} failed with status {}", program, WEXITSTATUS(status))
                       : fmt::format("{} failed: {}", program, words);
}

}  // namespace

std::string last_line(std::string_view text) {
  text = trim(text);
  return printable(text.substr(text.rfind('\n') + 1, kLongestComplaint));
}

Result<CommandEnd> run_command(Command command, const std::stop_token& stop) {
  constexpr int kSliceMs = 100;
  const std::string program = command.argv.at(0);
  const auto input = file_holding(command.input);
  FABRICSCOPE_TRY(input);
  ChildStream output;
  ChildStream errors;
  const auto child =
      spawn_into(command.argv, environment_with(command.settings), *input, output, errors);
  FABRICSCOPE_TRY(child);

  const auto deadline = std::chrono::steady_clock::now() + command.limit;
  const auto is_within_bounds = [&] {
    if (command.keeps_the_end) output.keep_last(command.most_bytes);
    return output.text.size() <= command.most_bytes && !stop.stop_requested() &&
           std::chrono::steady_clock::now() < deadline;
  };
  int status = 0;
  while (is_within_bounds()) {
    read_child(output, errors, output.reader ? kSliceMs : 1);
    // What it has started may outlive it, and keep its outputs open.
    const pid_t gone = ::waitpid(*child, &status, WNOHANG);
    if (gone == 0) continue;
    if (gone != *child) return CommandEnd{.problem = program + " was lost track of"};
    while (is_within_bounds() && read_child(output, errors, 0)) {
    }
    if (output.text.size() > command.most_bytes) break;
    CommandEnd end{.output = std::move(output.text), .errors = errors.text};
    if (WIFEXITED(status)) end.status = WEXITSTATUS(status);
    if (status != 0) end.problem = why_it_failed(program, status, errors.text);
    return end;
  }
  ::kill(-*child, SIGKILL);
  while (::waitpid(*child, &status, 0) < 0 && errno == EINTR) {
  }
  CommandEnd end{.errors = errors.text};
  if (output.text.size() > command.most_bytes) {
    end.problem = fmt::format("{} printed over {} bytes", program, command.most_bytes);
  } else if (stop.stop_requested()) {
    end.problem = program + " was cut short";
  } else {
    end.problem = fmt::format("{} did not finish in {}", program, format_duration(command.limit));
  }
  return end;
}

Result<std::string> output_of(std::vector<std::string> argv, Duration limit, size_t most_bytes,
                              const std::stop_token& stop,
                              const std::vector<std::string>& settings) {
  auto end = run_command({std::move(argv), limit, most_bytes, settings}, stop);
  FABRICSCOPE_TRY(end);
  if (end->status != 0) return fail("{}", end->problem);
  return std::move(end->output);
}

}  // namespace fabricscope
