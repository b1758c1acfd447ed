#pragma once

#include "common/daemon/metrics.h"
#include "common/sqlite/faults.h"

namespace fabricscope::sqlite {

inline void describe_faults(Scrape& scrape) {
  for (const auto& [file, counts] : fault_counts()) {
    for (size_t fault = 0; fault < counts.size(); ++fault) {
      scrape.counter("database_errors_total", "Reads and writes of SQLite files that failed.",
                     counts[fault], {{"file", file}, {"cause", kFaultNames[fault]}});
    }
  }
}

}  // namespace fabricscope::sqlite
