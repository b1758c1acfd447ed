#pragma once

#include <gmock/gmock.h>

#include "analyzer/jobs/examiner.h"

namespace fabricscope::testing {

// Gives an examiner a file with this content.
inline Result<const char*> offer(jobs::Examiner& examiner, const std::string& path,
                                 std::string content) {
  const size_t size = content.size();
  content.append(jobs::JobFile::kPadding, '\0');
  return examiner.add({path, std::string_view(content).substr(0, size)});
}

inline std::vector<uint32_t> culprit_ranks(const jobs::JobFinding& finding) {
  std::vector<uint32_t> ranks;
  for (const jobs::Culprit& it : finding.culprits) {
    if (it.rank) ranks.push_back(*it.rank);
  }
  return ranks;
}

}  // namespace fabricscope::testing
