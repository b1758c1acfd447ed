// Whether the agent could start with these settings, as its own user.
#include <unistd.h>

#include <set>

#include "agent/doctor/checks.h"

namespace fabricscope::agent::doctor {
namespace {

std::set<std::filesystem::path> files_named_by(const Config& config) {
  std::set files{config.labels_file, config.daemon.token_file, config.daemon.collector_token_file};
  for (const SwitchConfig& it : config.switches) {
    files.insert({it.community_file, it.auth_password_file, it.privacy_password_file,
                  it.password_file, it.ca_file, it.certificate_file, it.key_file, it.m_key_file});
  }
  files.erase(std::filesystem::path());
  return files;
}

}  // namespace

Findings check_config(const Facts& facts) {
  const DaemonSettings& daemon = facts.config.daemon;
  const Account& account = facts.account;
  const std::string file = daemon.config_file.string();
  const std::string data_dir = daemon.data_dir.string();
  Findings findings = {ok(fmt::format("{}; data in {}; user {}", file.empty() ? "no file" : file,
                                      data_dir, account.user))};
  for (const SwitchConfig& it : facts.config.switches) {
    if (const auto checked = check_files(it); !checked) {
      findings.push_back(failed(it.name + ": " + checked.error().message,
                                "correct that file, or its path under `switches` in the config"));
    }
  }
  if (!account.can_be_tried()) {
    findings.push_back(skipped(
        fmt::format("what {} may read and write cannot be tried by this user", account.user),
        kRunAsRoot));
    return findings;
  }
  if (const int error = file.empty() ? 0 : account.access(file, R_OK)) {
    findings.push_back(
        failed(fmt::format("{} cannot read {}: {}", account.user, file, errno_text(error)),
               fmt::format("`chmod a+r {}`, and let that user into the folders above it",
                           shell_word(file))));
  }
  for (const std::filesystem::path& it : files_named_by(facts.config)) {
    if (account.access(it, R_OK) != EACCES) continue;
    findings.push_back(
        failed(fmt::format("{} may not read {}", account.user, it.string()),
               fmt::format("`chown {} {}`, and let that user into the folders above it",
                           shell_word(account.user), shell_word(it))));
  }
  // One that is missing is made at the first start.
  if (const int error = account.access(data_dir + "/", W_OK | X_OK);
      error != 0 && error != ENOENT) {
    findings.push_back(
        failed(fmt::format("{} cannot write in {}: {}", account.user, data_dir, errno_text(error)),
               fmt::format("put it on a writable disk, or `chown -R {0} {1} && "
                           "chmod u+rwx {1}`",
                           shell_word(account.user), shell_word(data_dir))));
  }
  return findings;
}

}  // namespace fabricscope::agent::doctor
