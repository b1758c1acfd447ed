#pragma once

#include <string>
#include <vector>

#include "common/sqlite/size.h"

namespace fabricscope::analyzer {

// A table that has a row for each incident, keyed by the column `incident`, as retention sees it.
class IncidentRows {
 public:
  IncidentRows(sqlite::Database& database, const char* table)
      : database_(database), table_(table) {}

  // In order.
  Result<std::vector<std::string>> ids_after(const std::string& id, int64_t most) {
    std::vector<std::string> ids;
    FABRICSCOPE_TRY(database_.query(
        fmt::format("SELECT incident FROM {} WHERE incident > ? ORDER BY incident LIMIT ?", table_),
        {id, most}, [&](const sqlite::Row& row) {
          ids.emplace_back(row.bytes(0));
          return true;
        }));
    return ids;
  }

  Result<> forget(const std::vector<std::string>& ids) {
    if (ids.empty()) return {};
    const std::string sql = fmt::format("DELETE FROM {} WHERE incident = ?", table_);
    return database_.transaction([&]() -> Result<> {
      for (const std::string& id : ids) FABRICSCOPE_TRY(database_.execute(sql, {id}));
      return {};
    });
  }

  Result<uint64_t> bytes() { return sqlite::bytes_in_use(database_); }

 private:
  sqlite::Database& database_;
  const char* table_;
};

}  // namespace fabricscope::analyzer
