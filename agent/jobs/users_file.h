#pragma once

#include <filesystem>

#include "common/base/files.h"

namespace fabricscope::agent {

// Opens a regular file for reading, at an absolute path that a user may change at any moment. It
// never opens a device or a pipe, and a user's symbolic link may lead only to that user's file. The
// descriptor is empty if there is no regular file there.
Result<Descriptor> open_users_file(const std::filesystem::path& path);

}  // namespace fabricscope::agent
