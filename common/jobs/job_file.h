#pragma once

#include <string>
#include <string_view>

namespace fabricscope::jobs {

// One of the files that a job left behind, decompressed. It may be of any format, or of none.
struct JobFile {
  // So many bytes after `content` can be read, as simdjson requires.
  static constexpr size_t kPadding = 64;

  std::string path;  // as the user would type it
  std::string_view content;
  // Its compressed form ended early or was damaged, and this is what came before that.
  bool cut_short = false;
};

}  // namespace fabricscope::jobs
