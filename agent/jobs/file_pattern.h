#pragma once

#include <string>
#include <vector>

#include "common/base/result.h"

namespace fabricscope::agent {

// An absolute shell pattern in which `{job}` matches a job's id, and `{host}` this host's name.
class FilePattern {
 public:
  struct Match {
    std::string path;
    std::string job;  // empty without `{job}`
  };

  // Says what is wrong with `text` as a pattern.
  static Result<> check(const std::string& text);

  FilePattern(const std::string& text, const std::vector<std::string>& host_names);

  // It may wait on the file system. A folder that cannot be read is passed over, and named in
  // `problem`.
  std::vector<Match> list(std::string& problem) const;
  bool names_host() const { return names_host_; }

 private:
  std::vector<std::string> texts_;  // one for each of the host's names
  bool names_host_;
};

}  // namespace fabricscope::agent
