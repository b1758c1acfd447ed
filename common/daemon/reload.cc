#include "common/daemon/reload.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "common/process/command.h"

namespace fabricscope {
namespace {

constexpr const char* kClaimsVariable = "FABRICSCOPE_RELOADING";

std::string claims_of(const DaemonSettings& settings) {
  return fmt::format("{} and {}", settings.listen.text(), settings.data_dir.string());
}

// After an upgrade the file at this path is the new program, and so is what checks the config.
std::string own_program() {
  constexpr std::string_view kReplaced = " (deleted)";
  std::error_code error;
  std::string path = std::filesystem::read_symlink("/proc/self/exe", error).string();
  if (path.ends_with(kReplaced)) path.resize(path.size() - kReplaced.size());
  return path;
}

void mask_signals(int how) {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int it : {SIGHUP, SIGINT, SIGTERM}) ::sigaddset(&signals, it);
  ::pthread_sigmask(how, &signals, nullptr);
}

}  // namespace

Result<> check_new_config(const DaemonSettings& settings, const std::stop_token& stop) {
  Command check{.argv = settings.command_line,
                .limit = 60s,
                .most_bytes = 1 << 16,
                .settings = {fmt::format("{}={}", kClaimsVariable, claims_of(settings))}};
  check.argv.at(0) = own_program();
  check.argv.emplace_back("--check-config");
  const auto end = run_command(std::move(check), stop);
  FABRICSCOPE_TRY(end);
  if (end->status == 0) return {};
  const std::string said = last_line(end->errors);
  const size_t after_name = said.find(": ");
  return fail("{}", after_name == std::string::npos ? end->problem : said.substr(after_name + 2));
}

Result<> check_reloadable(const DaemonSettings& settings) {
  const char* claimed = ::secure_getenv(kClaimsVariable);
  if (claimed == nullptr || claimed == claims_of(settings)) return {};
  return fail("changing listen or data_dir, from {} to {}, takes a restart", claimed,
              claims_of(settings));
}

Error start_over(const DaemonSettings& settings) {
  std::vector<std::string> words = settings.command_line;
  std::vector<char*> argv(words.size() + 1, nullptr);
  for (size_t at = 0; at < words.size(); ++at) argv[at] = words[at].data();
  ::close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
  ::execv(own_program().c_str(), argv.data());
  return {fmt::format("cannot start over with the new config: {}", errno_text())};
}

void hold_signals() { mask_signals(SIG_BLOCK); }
void release_signals() { mask_signals(SIG_UNBLOCK); }

}  // namespace fabricscope
