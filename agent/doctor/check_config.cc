// Whether the agent could start with these settings, as its own user.
#include <unistd.h>

#include "agent/doctor/checks.h"

namespace fabricscope::agent::doctor {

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
  // One that is missing is made at the first start.
  if (const int error = account.access(data_dir + "/", W_OK | X_OK);
      error != 0 && error != ENOENT) {
    findings.push_back(
        failed(fmt::format("{} cannot write in {}: {}", account.user, data_dir, errno_text(error)),
               fmt::format("set `data_dir` to a folder on a writable disk, or `chown -R {0} {1} && "
                           "chmod u+rwx {1}`",
                           shell_word(account.user), shell_word(data_dir))));
  }
  return findings;
}

}  // namespace fabricscope::agent::doctor
