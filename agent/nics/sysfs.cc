#include "agent/nics/sysfs.h"

#include <algorithm>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::agent {

std::string read_attribute(const std::filesystem::path& path) {
  return std::string(trim(read_file(path, 65536).value_or("")));
}

std::vector<std::string> list_names(const std::filesystem::path& directory) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string link_target(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::read_symlink(path, error).filename();
}

bool is_present(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

}  // namespace fabricscope::agent
