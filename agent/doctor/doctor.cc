#include "agent/doctor/doctor.h"

#include <sys/mman.h>

#include <csignal>
#include <cstdio>

#include "agent/doctor/checks.h"
#include "agent/doctor/checkup.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::agent::doctor {
namespace {

constexpr int kExitCheckFailed = 3;
// As in fabricscope-agent.service.
constexpr const char* kPackagedConfig = "/etc/fabricscope/agent.yaml";
constexpr const char* kPackagedDataDir = "/var/lib/fabricscope/agent";
constexpr const char* kPackagedUser = "fabricscope-agent";

// One in a folder that is closed to this user may be there too.
bool may_exist(const char* path) { return ::access(path, F_OK) == 0 || errno == EACCES; }

// `configure` tells standard error what is wrong, but here that may be a finding.
std::optional<int> configure_quietly(const Program& program, std::vector<const char*> words,
                                     DaemonSettings& settings, std::string& complaint) {
  const auto names_config = [](std::string_view it) {
    return it == "--config" || it.starts_with("--config=");
  };
  if (std::ranges::none_of(words, names_config) && may_exist(kPackagedConfig))
    words.insert(words.begin() + 1, {"--config", kPackagedConfig});
  const Descriptor usual(::dup(STDERR_FILENO));
  const Descriptor kept(::memfd_create("complaint", MFD_CLOEXEC));
  if (usual && kept) ::dup2(kept.get(), STDERR_FILENO);
  const auto status = configure(program, static_cast<int>(words.size()), words.data(), settings);
  ::dup2(usual.get(), STDERR_FILENO);
  std::array<char, 4096> said{};
  const ssize_t bytes = ::pread(kept.get(), said.data(), said.size(), 0);
  complaint = trim({said.data(), static_cast<size_t>(std::max<ssize_t>(bytes, 0))});
  complaint.erase(0, program.name.size() + std::string_view(": ").size());
  return status;
}

// Defaults might name another collector, or a device that must be left alone, so nothing is tried.
Checkup without_config(const Config& config, const std::string& complaint) {
  const bool is_denied = complaint.find(errno_text(EACCES)) != std::string::npos;
  const Finding cause =
      failed(complaint, is_denied ? kRunAsRoot
                                  : fmt::format("correct it, until `fabricscope-agent --config {} "
                                                "--check-config` passes",
                                                shell_word(config.daemon.config_file)));
  Checkup checkup{config.name};
  for (const Check& it : kChecks) {
    checkup.parts.push_back(
        {it.name,
         {it.run == check_config ? cause : skipped("the settings are unknown", "see config")}});
  }
  return checkup;
}

Checkup examine(Config& config, const Program& program) {
  DaemonSettings& daemon = config.daemon;
  // The unit's flag wins over the config's key.
  const bool has_flag = std::ranges::any_of(
      daemon.command_line, [](std::string_view it) { return it.starts_with("--data-dir"); });
  if (!has_flag && daemon.config_file == kPackagedConfig && may_exist(kPackagedDataDir))
    daemon.data_dir.clear();
  if (daemon.data_dir.empty())
    daemon.data_dir = may_exist(kPackagedDataDir) ? kPackagedDataDir : config.usual_data_dir();
  const Account account =
      Account::find(daemon.data_dir, daemon.config_file == kPackagedConfig ? kPackagedUser : "");
  const Facts facts = Facts::gather(config, program, account);
  Checkup checkup{config.name};
  for (const Check& it : kChecks) checkup.parts.push_back({it.name, it.run(facts)});
  return checkup;
}

}  // namespace

bool is_asked_for(std::span<const char* const> command_line) {
  return std::ranges::any_of(command_line, [](std::string_view it) { return it == "--doctor"; });
}

int run(std::span<const char* const> command_line) {
  Config config;
  const Program program = describe_program(config);
  std::string complaint;
  const auto status = configure_quietly(program, {command_line.begin(), command_line.end()},
                                        config.daemon, complaint);
  if (status == 0) return 0;
  // The file's name is set once the flags have parsed, and a complaint of a flag begins with it.
  if (status && (config.daemon.config_file.empty() || complaint.starts_with("--")))
    return exit_with(*status, program, {complaint});
  if (config.once || config.daemon.check_config)
    return exit_with(kExitBadInput, program, {"--doctor excludes --once and --check-config"});

  // OpenSSL writes with no MSG_NOSIGNAL.
  std::signal(SIGPIPE, SIG_IGN);
  const Checkup checkup = status ? without_config(config, complaint) : examine(config, program);
  const std::string text = config.doctor.json ? checkup.json() : checkup.text();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    return exit_with(kExitFailure, program, {"cannot write the output: " + errno_text()});
  return config.doctor.check && checkup.state() == State::kFailed ? kExitCheckFailed : 0;
}

}  // namespace fabricscope::agent::doctor
