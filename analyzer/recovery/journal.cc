#include "analyzer/recovery/journal.h"

#include <algorithm>
#include <array>

#include "common/base/timestamp.h"
#include "common/sqlite/faults.h"
#include "common/sqlite/size.h"

namespace fabricscope::recovery {
namespace {

constexpr std::array kJournalSteps = {R"sql(
  CREATE TABLE actions (id TEXT PRIMARY KEY, began INTEGER NOT NULL, retired INTEGER NOT NULL,
                        message BLOB NOT NULL);
  CREATE INDEX actions_by_age ON actions (retired, began);
  CREATE TABLE silences (id TEXT PRIMARY KEY, began INTEGER NOT NULL, retired INTEGER NOT NULL,
                         message BLOB NOT NULL);
  CREATE INDEX silences_by_age ON silences (retired, began);
  CREATE TABLE controls (only_row INTEGER PRIMARY KEY CHECK (only_row = 1), message BLOB NOT NULL);
)sql"};
constexpr sqlite::Schema kJournalSchema{"recovery", 0x46535231, kJournalSteps};  // "FSR1"

int64_t beginning_of(const api::Action& action) { return action.created_at().seconds(); }
int64_t beginning_of(const api::Silence& silence) { return silence.starts_at().seconds(); }

int64_t end_of(const api::Action& action) { return action.ended_at().seconds(); }
int64_t end_of(const api::Silence& silence) { return silence.ends_at().seconds(); }

struct Expired {
  int64_t began;
  const char* table;
  std::string id;
};

template <class Entry>
Result<> find_expired(sqlite::Database& database, const char* table, int64_t before, size_t most,
                      std::vector<Expired>& found) {
  const size_t enough = found.size() + most;
  return database.query(
      fmt::format(
          "SELECT message, began, id FROM {} WHERE retired = 1 AND began < ? ORDER BY began",
          table),
      {before}, [&](const sqlite::Row& row) {
        Entry entry;
        if (!entry.ParseFromString(std::string(row.bytes(0))) || end_of(entry.shown()) < before)
          found.push_back({row.integer(1), table, std::string(row.bytes(2))});
        return found.size() < enough;
      });
}

// `take(entry)` for each row.
template <class Entry, class Take>
Result<> read_entries(sqlite::Database& database, const std::string& sql,
                      std::initializer_list<sqlite::Value> values, Take take) {
  bool sound = true;
  FABRICSCOPE_TRY(database.query(sql, values, [&](const sqlite::Row& row) {
    Entry entry;
    sound = entry.ParseFromString(std::string(row.bytes(0)));
    if (sound) take(std::move(entry));
    return sound;
  }));
  if (!sound)
    return fail(
        sqlite::note_fault(database.path(), sqlite::Fault::kDamaged, "in an entry of the journal"));
  return {};
}

}  // namespace

template <class Entry>
Result<> Journal::load(const char* table, std::map<std::string, Entry>& entries) {
  FABRICSCOPE_TRY(
      read_entries<Entry>(database_, fmt::format("SELECT message FROM {} WHERE retired = 0", table),
                          {}, [&](const Entry& entry) { entries[entry.shown().id()] = entry; }));
  mark_stored(entries);
  return {};
}

template <class Entry>
bool Journal::is_stored(const std::pair<const std::string, Entry>& entry) const {
  const auto stored = stored_revisions_.find(entry.first);
  return stored != stored_revisions_.end() && stored->second == entry.second.revision();
}

template <class Entry>
Result<> Journal::store(const char* table, const std::map<std::string, Entry>& entries) {
  for (const auto& it : entries) {
    if (is_stored(it)) continue;
    const auto& [id, entry] = it;
    FABRICSCOPE_TRY(
        database_.execute(fmt::format("INSERT OR REPLACE INTO {} VALUES (?, ?, ?, ?)", table),
                          {id, beginning_of(entry.shown()), int64_t{entry.retired()},
                           sqlite::Blob{entry.SerializeAsString()}}));
  }
  return {};
}

template <class Entry>
void Journal::mark_stored(std::map<std::string, Entry>& entries) {
  std::erase_if(entries, [](const auto& it) { return it.second.retired(); });
  for (const auto& [id, entry] : entries) stored_revisions_[id] = entry.revision();
}

template <class Shown, class Entry>
Result<std::vector<Shown>> Journal::find(const char* table,
                                         const std::map<std::string, Entry>& entries,
                                         std::string_view id_prefix, size_t limit) {
  std::vector<Shown> found;
  for (const auto& [id, entry] : entries) {
    if (id.starts_with(id_prefix)) found.push_back(entry.shown());
  }
  FABRICSCOPE_TRY(read_entries<Entry>(
      database_,
      // The plus keeps a search by id off the index of ages.
      fmt::format("SELECT message FROM {} WHERE {} ORDER BY began DESC LIMIT ?2", table,
                  id_prefix.empty() ? "retired = 1 AND ?1 = ''"
                                    : "+retired = 1 AND id >= ?1 AND id < ?1 || '~'"),
      {id_prefix, static_cast<int64_t>(limit)},
      [&](const Entry& entry) { found.push_back(entry.shown()); }));
  std::ranges::stable_sort(found, std::greater(), [](const Shown& it) { return beginning_of(it); });
  return found;
}

Result<Journal> Journal::open(const std::filesystem::path& path) {
  auto database = sqlite::Database::open(path, kJournalSchema);
  FABRICSCOPE_TRY(database);
  Journal journal(std::move(*database));
  FABRICSCOPE_TRY(journal.load("actions", journal.actions_));
  FABRICSCOPE_TRY(journal.load("silences", journal.silences_));
  FABRICSCOPE_TRY(
      read_entries<stored::Controls>(journal.database_, "SELECT message FROM controls", {},
                                     [&](const stored::Controls& it) { journal.controls_ = it; }));
  journal.stored_controls_ = journal.controls_.revision();
  return journal;
}

Result<> Journal::commit() {
  const auto stored = [&](const auto& it) { return is_stored(it); };
  if (stored_controls_ == controls_.revision() && std::ranges::all_of(actions_, stored) &&
      std::ranges::all_of(silences_, stored))
    return {};
  auto written = database_.transaction([&]() -> Result<> {
    FABRICSCOPE_TRY(store("actions", actions_));
    FABRICSCOPE_TRY(store("silences", silences_));
    return database_.execute("INSERT OR REPLACE INTO controls VALUES (1, ?)",
                             {sqlite::Blob{controls_.SerializeAsString()}});
  });
  problem_ = written ? "" : written.error().message;
  failed_commits_ += written ? 0 : 1;
  if (!written) return written;
  stored_controls_ = controls_.revision();
  stored_revisions_.clear();
  mark_stored(actions_);
  mark_stored(silences_);
  return {};
}

Result<std::vector<api::Action>> Journal::find_actions(std::string_view id_prefix, size_t limit) {
  return find<api::Action>("actions", actions_, id_prefix, limit);
}

Result<std::vector<api::Silence>> Journal::find_silences(std::string_view id_prefix, size_t limit) {
  return find<api::Silence>("silences", silences_, id_prefix, limit);
}

Result<size_t> Journal::drop_retired(Time ended_before, size_t most) {
  const int64_t before = to_timestamp(ended_before).seconds();
  std::vector<Expired> found;
  FABRICSCOPE_TRY(find_expired<stored::Action>(database_, "actions", before, most, found));
  FABRICSCOPE_TRY(find_expired<stored::Silence>(database_, "silences", before, most, found));
  if (found.empty()) return 0;
  std::ranges::sort(found, {}, &Expired::began);
  found.resize(std::min(found.size(), most));
  FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
    for (const Expired& it : found)
      FABRICSCOPE_TRY(
          database_.execute(fmt::format("DELETE FROM {} WHERE id = ?", it.table), {it.id}));
    return {};
  }));
  return found.size();
}

Result<uint64_t> Journal::bytes() { return sqlite::bytes_in_use(database_); }

}  // namespace fabricscope::recovery
