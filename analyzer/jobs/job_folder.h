#pragma once

#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/jobs/job_file.h"

namespace fabricscope::jobs {

struct FolderLimits {
  size_t files = 1 << 20;
  int depth = 16;
  // Of one file, after decompression.
  size_t bytes = size_t{1} << 30;
  // Traces shrink to a fortieth at best, and a file of zeros to a thousandth.
  size_t expansion = 300;
};

struct Listing {
  std::vector<std::string> files;  // each once, whatever names lead to it; "rank2" before "rank10"
  // Paths within the folders that are left out, and why.
  std::vector<std::pair<std::string, std::string>> skipped;
};

// The regular files that these paths are or hold. Links to folders within them are not followed.
// Fails if one of the paths themselves cannot be read.
Result<Listing> list_job_files(const std::vector<std::string>& paths,
                               const FolderLimits& limits = {});

// Reads one file at a time into the same memory.
class JobFileReader {
 public:
  explicit JobFileReader(FolderLimits limits = {}) : limits_(limits) {}

  // Undoes gzip, and the byte-order marks and UTF-16 of Windows. Good until the next call.
  Result<JobFile> read(const std::string& path);

 private:
  FolderLimits limits_;
  std::string buffer_;
};

}  // namespace fabricscope::jobs
