#include "common/backup/snapshot.h"

#include <set>
#include <thread>

#include <sqlite3.h>

#include "common/base/files.h"
#include "common/base/time.h"

namespace fabricscope::backup {
namespace {

namespace fs = std::filesystem;
using Connection = Snapshot::Connection;

// An attempt takes a millisecond or two, and daemons write to several files only every few seconds.
constexpr int kMostAttempts = 200;
constexpr Duration kBetweenAttempts = 10ms;

struct Listing {
  std::set<std::string> databases;
  std::map<std::string, std::string> contents;

  bool operator==(const Listing&) const = default;
};

bool is_transient(std::string_view name) {
  for (const char* ending : {".db-wal", ".db-shm", ".db-journal", ".db.reserve", ".lock", ".new",
                             ".tmp", ".tmp-wal", ".tmp-shm"}) {
    if (name.ends_with(ending)) return true;
  }
  return name.starts_with("lost+found");
}

Result<Listing> list_folder(const fs::path& folder) {
  Listing listing;
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    const std::string name = it->path().lexically_relative(folder);
    std::error_code gone;
    if (is_transient(name)) {
      it.disable_recursion_pending();
    } else if (name.find_first_of("\r\n") != std::string::npos) {
      return fail("cannot back up {}, as its name has a line break", it->path().string());
    } else if (name.ends_with(".db")) {
      listing.databases.insert(name);
    } else if (fs::is_regular_file(it->symlink_status(gone))) {
      auto content = read_file(it->path());
      if (!content && !fs::exists(it->path(), gone)) continue;
      FABRICSCOPE_TRY(content);
      listing.contents[name] = std::move(*content);
    }
  }
  if (error) return fail("cannot read {}: {}", folder.string(), error.message());
  return listing;
}

tl::unexpected<Error> error_in(sqlite3* handle) {
  return fail("{}: {}", sqlite3_db_filename(handle, "main"), sqlite3_errmsg(handle));
}

Result<Connection> connect_to(const fs::path& path, int flags) {
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(path.c_str(), &handle, flags, nullptr);
  Connection connection(handle);
  if (status != SQLITE_OK) return fail("cannot open {}: {}", path.string(), sqlite3_errmsg(handle));
  sqlite3_busy_timeout(handle, 5000);
  return connection;
}

// The first value of the last row.
Result<std::string> ask(const Connection& connection, const char* sql) {
  std::string answer;
  const auto take = [](void* into, int, char** values, char**) {
    *static_cast<std::string*>(into) = values[0] != nullptr ? values[0] : "";
    return 0;
  };
  if (sqlite3_exec(connection.get(), sql, take, &answer, nullptr) != SQLITE_OK)
    return error_in(connection.get());
  return answer;
}

Result<> copy_database(Connection source, const fs::path& path) {
  const std::string original = sqlite3_db_filename(source.get(), "main");
  // SQLite would create it readable by all.
  FABRICSCOPE_TRY(write_file(path, "", Durability::kBuffered));
  const auto copy = connect_to(path, SQLITE_OPEN_READWRITE);
  FABRICSCOPE_TRY(copy);
  FABRICSCOPE_TRY(ask(*copy, "PRAGMA journal_mode = OFF"));
  sqlite3_backup* copying = sqlite3_backup_init(copy->get(), "main", source.get(), "main");
  if (copying == nullptr) return error_in(copy->get());
  const int status = sqlite3_backup_step(copying, -1);
  sqlite3_backup_finish(copying);
  if (status != SQLITE_DONE)
    return fail("cannot copy {} to {}: {}", original, path.string(), sqlite3_errstr(status));
  // The daemon's write-ahead log grows for as long as it is held.
  source.reset();
  const auto verdict = ask(*copy, "PRAGMA integrity_check(1)");
  if (verdict.value_or("") != "ok") {
    return fail("{} is damaged ({}); keep the backups that you have", original,
                verdict ? *verdict : sqlite3_errmsg(copy->get()));
  }
  // So that the copy is one file, which can be read where nothing can be written.
  FABRICSCOPE_TRY(ask(*copy, "PRAGMA journal_mode = DELETE"));
  return {};
}

}  // namespace

void Snapshot::Close::operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }

Result<Snapshot> Snapshot::take(const fs::path& folder) {
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    Snapshot snapshot;
    const auto taken = snapshot.try_take(folder);
    FABRICSCOPE_TRY(taken);
    if (*taken) return snapshot;
    std::this_thread::sleep_for(kBetweenAttempts);
  }
  return fail("several files of {} change all the time; try again", folder.string());
}

// If at most one database changes while the transactions are begun, then all files are as they were
// when that one's began.
Result<bool> Snapshot::try_take(const fs::path& folder) {
  const auto before = list_folder(folder);
  FABRICSCOPE_TRY(before);
  std::vector<std::pair<Connection, std::string>> watchers;
  for (const std::string& name : before->databases) {
    auto reader = connect_to(folder / name, SQLITE_OPEN_READONLY);
    auto watcher = connect_to(folder / name, SQLITE_OPEN_READONLY);
    for (const auto* it : {&reader, &watcher}) FABRICSCOPE_TRY(*it);
    const auto version = ask(*watcher, "PRAGMA data_version");
    FABRICSCOPE_TRY(version);
    databases_[name] = std::move(*reader);
    watchers.emplace_back(std::move(*watcher), *version);
  }
  for (const auto& [name, reader] : databases_) {
    const auto size = ask(reader,
                          "BEGIN; SELECT count(*) FROM sqlite_schema; "
                          "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
    FABRICSCOPE_TRY(size);
    bytes_ += std::stoull(*size);
  }
  size_t changed = 0;
  for (const auto& [watcher, version] : watchers)
    changed += ask(watcher, "PRAGMA data_version").value_or("") != version ? 1 : 0;
  auto after = list_folder(folder);
  FABRICSCOPE_TRY(after);
  if (changed > 1 || *before != *after) return false;
  contents_ = std::move(after->contents);
  for (const auto& [name, content] : contents_) bytes_ += content.size();
  return true;
}

Result<> Snapshot::write_to(const fs::path& folder) && {
  const auto place = [&](const std::string& name) {
    // Writing the file tells what is wrong.
    std::error_code ignored;
    fs::create_directories((folder / name).parent_path(), ignored);
    return folder / name;
  };
  for (const auto& [name, content] : contents_)
    FABRICSCOPE_TRY(write_file(place(name), content, Durability::kFlushed));
  for (auto& [name, reader] : databases_)
    FABRICSCOPE_TRY(copy_database(std::move(reader), place(name)));
  return {};
}

}  // namespace fabricscope::backup
