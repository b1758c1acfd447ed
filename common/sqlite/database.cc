#include "common/sqlite/database.h"

#include <fcntl.h>

#include <sqlite3.h>

#include "common/base/files.h"
#include "common/sqlite/faults.h"

namespace fabricscope::sqlite {
namespace {

// Statements name partitions, which come and go, so the cache needs a bound.
constexpr size_t kMostCachedStatements = 64;

int bind(sqlite3_stmt* statement, int position, const Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, position, *integer);
  }
  // A null pointer would bind NULL rather than an empty value.
  const auto data = [](std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); };
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, position, data(*text), text->size(), nullptr,
                               SQLITE_UTF8);
  }
  const std::string_view bytes = std::get<Blob>(value).bytes;
  return sqlite3_bind_blob64(statement, position, data(bytes), bytes.size(), nullptr);
}

Fault last_fault(sqlite3* handle) {
  const int status = sqlite3_errcode(handle) & 0xff;
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB) return Fault::kDamaged;
  const int cause = sqlite3_system_errno(handle);
  const bool from_system = status == SQLITE_IOERR || status == SQLITE_CANTOPEN;
  return status == SQLITE_FULL || (from_system && (cause == ENOSPC || cause == EDQUOT))
             ? Fault::kFull
             : Fault::kOther;
}

}  // namespace

int64_t Row::integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Row::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Database::Close::operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }
void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Result<Database> Database::open(const std::filesystem::path& path, const Schema& schema) {
  // SQLite would create the file readable by all, and it may hold secrets.
  if (!std::filesystem::exists(path) &&
      !Descriptor(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600))) {
    return fail("cannot create {}: {}", path.string(), errno_text());
  }
  Database database;
  database.path_ = path.string();
  note_database(database.path_);
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE, nullptr);
  database.handle_.reset(handle);
  if (status != SQLITE_OK) return database.last_error();
  sqlite3_busy_timeout(handle, 2000);
  FABRICSCOPE_TRY(database.migrate(schema));
  return database;
}

Result<> Database::migrate(const Schema& schema) {
  const auto application = integer("PRAGMA application_id");
  const auto version = integer("PRAGMA user_version");
  const auto tables = integer("SELECT count(*) FROM sqlite_schema");
  for (const auto* answer : {&application, &version, &tables}) FABRICSCOPE_TRY(*answer);
  if (*application != schema.application_id && (*application != 0 || *tables > 0)) {
    return fail("{} is not a fabricscope {} database; choose another --data-dir", path_,
                schema.owner);
  }
  const auto known = static_cast<size_t>(*version);
  if (known > schema.steps.size()) {
    return fail("{} has schema version {}, but this release reads up to {}; run a newer release",
                path_, *version, schema.steps.size());
  }
  // The write-ahead log grows while a backup reads, and would otherwise keep that size.
  FABRICSCOPE_TRY(
      run_script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit "
                 "= 16777216"));
  if (known == schema.steps.size()) return {};
  return transaction([&]() -> Result<> {
    for (const char* step : schema.steps.subspan(known)) FABRICSCOPE_TRY(run_script(step));
    return run_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                  schema.application_id, schema.steps.size()));
  });
}

Result<> Database::query(const std::string& sql, std::initializer_list<Value> values,
                         const std::function<bool(const Row&)>& on_row) {
  if (statements_.size() > kMostCachedStatements) statements_.clear();
  auto& cached = statements_[sql];
  if (!cached) {
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &prepared, nullptr) != SQLITE_OK) {
      return last_error();
    }
    cached.reset(prepared);
  }
  sqlite3_stmt* statement = cached.get();
  int position = 0;
  for (const Value& value : values) {
    if (bind(statement, ++position, value) != SQLITE_OK) return last_error();
  }
  int status = sqlite3_step(statement);
  while (status == SQLITE_ROW && on_row(Row(statement))) status = sqlite3_step(statement);
  Result<> result;
  if (status != SQLITE_ROW && status != SQLITE_DONE) result = last_error();
  sqlite3_reset(statement);
  sqlite3_clear_bindings(statement);
  return result;
}

Result<> Database::execute(const std::string& sql, std::initializer_list<Value> values) {
  return query(sql, values, [](const Row&) { return true; });
}

Result<int64_t> Database::integer(const std::string& sql, std::initializer_list<Value> values) {
  int64_t value = 0;
  FABRICSCOPE_TRY(query(sql, values, [&](const Row& row) {
    value = row.integer(0);
    return false;
  }));
  return value;
}

Result<> Database::transaction(const std::function<Result<>()>& work) {
  FABRICSCOPE_TRY(execute("BEGIN IMMEDIATE"));
  Result<> result = work().and_then([&] { return execute("COMMIT"); });
  // Some errors roll back by themselves.
  if (!result && sqlite3_get_autocommit(handle_.get()) == 0) FABRICSCOPE_TRY(execute("ROLLBACK"));
  return result;
}

int Database::rows_changed() const { return sqlite3_changes(handle_.get()); }

Result<> Database::run_script(const std::string& sql) {
  if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return last_error();
  }
  return {};
}

tl::unexpected<Error> Database::last_error() const {
  return fail(note_fault(path_, last_fault(handle_.get()), sqlite3_errmsg(handle_.get())));
}

}  // namespace fabricscope::sqlite
