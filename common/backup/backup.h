#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "common/backup/manifest.h"

namespace fabricscope::backup {

// What a program says of its data folder.
struct Keeping {
  std::string program;  // fabricscope-collector
  std::string main_file;
  // Opens the files of a folder that is being restored, which refuses those of a newer release, and
  // makes up for the time that has passed.
  std::function<Result<>(const std::filesystem::path&)> after_restore;
};

// Copies a data folder, in use or not, into a folder that is new or empty. A failure leaves that
// empty.
Result<Manifest> back_up(const Keeping& keeping, const std::filesystem::path& data_dir,
                         const std::filesystem::path& into);

// The reverse, into a data folder that is new or empty and that no daemon is using. The files are
// given to that folder's owner. A failure leaves it empty, and the backup is never changed.
Result<Manifest> restore(const Keeping& keeping, const std::filesystem::path& from,
                         const std::filesystem::path& data_dir);

}  // namespace fabricscope::backup
