#pragma once

#include <fmt/core.h>

#include "common/sqlite/size.h"

namespace fabricscope::sqlite {

// For a file that is mostly one table, with an index on its rows' `time`. Returns the time before
// which to delete so that it comes nearer to `most_bytes`, though `added` rows have just come. That
// is 0 while it fits.
inline Result<int64_t> end_of_excess(Database& database, uint64_t most_bytes, const char* table,
                                     const char* time, size_t added) {
  constexpr size_t kDroppedAtOnce = 256;
  const auto bytes = bytes_in_use(database);
  FABRICSCOPE_TRY(bytes);
  if (*bytes <= most_bytes) return 0;
  const std::string sql = fmt::format(
      "SELECT max({0}) + 1 FROM (SELECT {0} FROM {1} ORDER BY {0} LIMIT ?)", time, table);
  return database.integer(sql, {static_cast<int64_t>(added + kDroppedAtOnce)});
}

}  // namespace fabricscope::sqlite
