#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "common/base/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace fabricscope::sqlite {

struct Blob {
  std::string_view bytes;
};

using Value = std::variant<int64_t, std::string_view, Blob>;

// A result row, valid during the call that it is passed to.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
  int64_t integer(int column) const;
  std::string_view bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
};

struct Schema {
  const char* owner;       // "collector"
  int32_t application_id;  // keeps one program from opening another's file
  // Step N takes the schema from version N to N+1. Released steps never change.
  std::span<const char* const> steps;
};

// A SQLite file in WAL mode whose commits survive a power cut.
class Database {
 public:
  // Creates or upgrades the file. One from a newer release is refused and left as it is.
  static Result<Database> open(const std::filesystem::path& path, const Schema& schema);

  // Runs one statement, and hands each row to `on_row` until it returns false.
  Result<> query(const std::string& sql, std::initializer_list<Value> values,
                 const std::function<bool(const Row&)>& on_row);
  Result<> execute(const std::string& sql, std::initializer_list<Value> values = {});
  // The first column of the first row; 0 when there is none.
  Result<int64_t> integer(const std::string& sql, std::initializer_list<Value> values = {});

  // Commits what `work` did, or nothing if it fails.
  Result<> transaction(const std::function<Result<>()>& work);

  int rows_changed() const;
  const std::string& path() const { return path_; }

 private:
  struct Close {
    void operator()(sqlite3* handle) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  Database() = default;
  Result<> migrate(const Schema& schema);
  Result<> run_script(const std::string& sql);
  tl::unexpected<Error> last_error() const;

  std::string path_;
  std::unique_ptr<sqlite3, Close> handle_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace fabricscope::sqlite
