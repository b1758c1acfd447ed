#include "common/backup/command.h"

#include "common/base/text.h"
#include "common/daemon/daemon.h"

namespace fabricscope::backup {

void Command::add_flags(Program& program) {
  const auto add = [&](const std::string& key, std::filesystem::path& target, const char* help) {
    program.settings.push_back(path_setting(key, target, "DIR", help));
    program.settings.back().is_flag_only = true;
  };
  add("backup", back_up_into_, "Copy the data directory, in use or not, into DIR and exit");
  add("restore", restore_from_, "Fill an empty data directory from a backup and exit");
}

std::optional<int> Command::run(const Program& program, const DaemonSettings& settings,
                                const Keeping& keeping, std::string_view advice) const {
  const bool restoring = !restore_from_.empty();
  if (!restoring && back_up_into_.empty()) return std::nullopt;
  if (settings.check_config || (restoring && !back_up_into_.empty())) {
    return exit_with(kExitBadInput, program,
                     {"give only one of --backup, --restore and --check-config"});
  }
  start_logging(settings.log_level);
  const auto done = restoring ? restore(keeping, restore_from_, settings.data_dir)
                              : back_up(keeping, settings.data_dir, back_up_into_);
  if (!done) return exit_with(kExitFailure, program, done.error());
  fmt::print("{}: {} {} as of {} into {}\n", program.name, restoring ? "restored" : "backed up",
             count_of(done->digests.size(), "file"), printable(done->taken_at),
             printable((restoring ? settings.data_dir : back_up_into_).string()));
  if (restoring) fmt::print("{}\n", advice);
  return 0;
}

}  // namespace fabricscope::backup
