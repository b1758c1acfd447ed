#pragma once

#include "common/backup/backup.h"
#include "common/daemon/settings.h"

namespace fabricscope::backup {

// A daemon's --backup and --restore.
class Command {
 public:
  // It must outlive the program's configuring.
  void add_flags(Program& program);

  bool is_given() const { return !back_up_into_.empty() || !restore_from_.empty(); }
  // Returns an exit status if either flag was given. `advice` is printed after a restore.
  std::optional<int> run(const Program& program, const DaemonSettings& settings,
                         const Keeping& keeping, std::string_view advice) const;

 private:
  std::filesystem::path back_up_into_;
  std::filesystem::path restore_from_;
};

}  // namespace fabricscope::backup
