#pragma once

#include "common/sqlite/database.h"

namespace fabricscope::sqlite {

// Without the free pages, which the file keeps and uses again.
inline Result<uint64_t> bytes_in_use(Database& database) {
  const auto bytes = database.integer(
      "SELECT (page_count - freelist_count) * page_size "
      "FROM pragma_page_count, pragma_freelist_count, pragma_page_size");
  FABRICSCOPE_TRY(bytes);
  return static_cast<uint64_t>(*bytes);
}

}  // namespace fabricscope::sqlite
