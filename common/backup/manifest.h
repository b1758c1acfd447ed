#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "common/base/result.h"

namespace fabricscope::backup {

// What a backup holds. It is written last, so a backup without one is unfinished.
struct Manifest {
  static constexpr const char* kFileName = "MANIFEST";

  std::string program;
  std::string release;
  std::string taken_at;
  std::map<std::string, std::string> digests;  // by path within the folder

  // The digests' lines are as sha256sum's, and the rest are comments to it.
  std::string text() const;
  static Result<Manifest> parse(std::string_view text);
};

// SHA-256 in hexadecimal.
Result<std::string> sha256_of_file(const std::filesystem::path& path);

}  // namespace fabricscope::backup
