#pragma once

#include <string_view>
#include <vector>

namespace fabricscope::page {

struct WebFile {
  std::string_view name;
  std::string_view bytes;
};

// The files of analyzer/web, as they were at the build.
std::vector<WebFile> web_files();

}  // namespace fabricscope::page
