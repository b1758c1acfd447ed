#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/http/url.h"

namespace fabricscope::agent {

struct JobOptions {
  bool enabled = true;
  // In the form of a FilePattern.
  std::vector<std::string> inspector_files;
  std::vector<std::string> log_files;
  // Other hosts' agents may see the same files, so only what names this host is taken.
  bool files_are_shared = true;
  std::optional<http::Url> dcgm_exporter;
  std::filesystem::path proc_root = "/proc";
};

}  // namespace fabricscope::agent
