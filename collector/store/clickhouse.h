#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "collector/store/clickhouse_settings.h"
#include "common/base/result.h"
#include "common/base/time.h"

// SQL here is made of constants and numbers. All text travels as RowBinary, which has no quoting.
namespace fabricscope::collector {

// Whether it may stand in SQL as it is.
bool is_database_name(std::string_view name);
Result<std::string> read_clickhouse_password(const std::filesystem::path& path);

// Rows for an insert. Every number in the schema is a UInt64.
class RowWriter {
 public:
  RowWriter& number(uint64_t value);
  RowWriter& text(std::string_view value);
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Past the end of the rows it gives zeros and empty texts, and is no longer sound.
class RowReader {
 public:
  explicit RowReader(std::string_view bytes) : rest_(bytes) {}

  uint64_t number();
  std::string_view text();
  bool has_more() const { return sound_ && !rest_.empty(); }
  bool is_sound() const { return sound_; }

 private:
  std::string_view take(uint64_t size);

  std::string_view rest_;
  bool sound_ = true;
};

// One kept-alive connection, for one thread at a time. Calls block, for `limit` at most. A write
// that fails may still take effect, even later.
class ClickHouse {
 public:
  // A request to `stop` ends the call in progress within a second.
  ClickHouse(ClickHouseSettings settings, Duration limit, std::stop_token stop = {});

  // Makes the database and its tables if they are missing. Refuses those of a later version.
  Result<> prepare();
  void set_limit(Duration limit) { limit_ = limit; }

  Result<> execute(const std::string& sql);
  // It has a second more for each megabyte.
  Result<> insert(const char* table, std::string_view rows);
  // `take` reads one row.
  Result<> select(const std::string& sql, const std::function<void(RowReader&)>& take);
  // Of the last row; 0 with none.
  Result<uint64_t> number(const std::string& sql);

  // "ClickHouse at URL"
  std::string name() const { return "ClickHouse at " + settings_.url; }

 private:
  struct Free {
    void operator()(void* handle) const;
  };

  Result<std::string> post(const std::string& database, const std::string& sql,
                           std::string_view body);
  Result<> sign_in();

  ClickHouseSettings settings_;
  Duration limit_;
  std::stop_token stop_;
  std::unique_ptr<void, Free> curl_;
};

}  // namespace fabricscope::collector
