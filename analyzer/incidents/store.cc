#include "analyzer/incidents/store.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "analyzer/incidents/forms.h"
#include "common/base/timestamp.h"
#include "common/sqlite/faults.h"
#include "common/sqlite/size.h"

namespace fabricscope::analyzer {
namespace {

constexpr std::array kSchemaSteps = {R"sql(
  CREATE TABLE progress (only_row INTEGER PRIMARY KEY CHECK (only_row = 1), message BLOB NOT NULL);
  CREATE TABLE resolved (id TEXT PRIMARY KEY, opened_at INTEGER NOT NULL, message BLOB NOT NULL);
)sql",
                                     R"sql(
  CREATE INDEX resolved_by_onset ON resolved (opened_at);
  CREATE TABLE watched (began INTEGER PRIMARY KEY, ended INTEGER NOT NULL, hosts INTEGER NOT NULL);
)sql",
                                     R"sql(
  ALTER TABLE resolved ADD COLUMN last_seen_at INTEGER NOT NULL DEFAULT 9223372036854775807;
  CREATE INDEX resolved_by_end ON resolved (last_seen_at, opened_at);
  CREATE TABLE remarks (id TEXT PRIMARY KEY, message BLOB NOT NULL);
)sql"};
constexpr sqlite::Schema kSchema{"analyzer", 0x46534131, kSchemaSteps};  // "FSA1"

bool parse(const sqlite::Row& row, google::protobuf::Message& message) {
  const std::string_view bytes = row.bytes(0);
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace

Result<IncidentStore> IncidentStore::open(const std::filesystem::path& path) {
  auto database = sqlite::Database::open(path, kSchema);
  FABRICSCOPE_TRY(database);
  const auto until = database->integer("SELECT max(ended) FROM watched");
  FABRICSCOPE_TRY(until);
  return IncidentStore(std::move(*database), *until);
}

Result<stored::Progress> IncidentStore::load() {
  stored::Progress progress;
  bool sound = true;
  FABRICSCOPE_TRY(database_.query("SELECT message FROM progress", {}, [&](const sqlite::Row& row) {
    return sound = parse(row, progress);
  }));
  for (const auto* list : {&progress.tracked(), &progress.ended()}) {
    for (const stored::Tracked& tracked : *list) {
      sound = sound && !tracked.subjects().empty() && !tracked.incident().suspects().empty();
    }
  }
  if (!sound)
    return fail(
        sqlite::note_fault(database_.path(), sqlite::Fault::kDamaged, "in the open incidents"));
  return progress;
}

Result<> IncidentStore::save(const stored::Progress& progress,
                             const std::vector<api::Incident>& newly_resolved) {
  FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
    for (const Spell& it : spells_) {
      if (it.ended == it.began) continue;
      FABRICSCOPE_TRY(database_.execute("INSERT OR REPLACE INTO watched VALUES (?, ?, ?)",
                                        {it.began, it.ended, int64_t{it.hosts}}));
    }
    for (const api::Incident& incident : newly_resolved) {
      FABRICSCOPE_TRY(database_.execute(
          "INSERT OR REPLACE INTO resolved VALUES (?, ?, ?, ?)",
          {incident.id(), incident.opened_at().seconds(),
           sqlite::Blob{incident.SerializeAsString()}, incident.last_seen_at().seconds()}));
    }
    return database_.execute("INSERT OR REPLACE INTO progress VALUES (1, ?)",
                             {sqlite::Blob{progress.SerializeAsString()}});
  }));
  spells_.erase(spells_.begin(), spells_.end() - 1);
  return {};
}

Result<> IncidentStore::each_resolved(const std::string& condition,
                                      std::initializer_list<sqlite::Value> values,
                                      const Visitor& visit, std::string_view sought) {
  bool sound = true;
  FABRICSCOPE_TRY(database_.query(
      fmt::format(
          "SELECT message, opened_at, id FROM resolved WHERE {} ORDER BY opened_at DESC, id",
          condition),
      values, [&](const sqlite::Row& row) {
        api::Incident incident;
        const std::string_view bytes = row.bytes(0);
        if (sought.empty() ||
            ::memmem(bytes.data(), bytes.size(), sought.data(), sought.size()) != nullptr) {
          sound = parse(row, incident);
        } else {
          incident.mutable_opened_at()->set_seconds(row.integer(1));
          incident.set_id(std::string(row.bytes(2)));
        }
        return sound && visit(std::move(incident));
      }));
  if (!sound) return fail("{}: a resolved incident is damaged", database_.path());
  return {};
}

Result<std::vector<api::Incident>> IncidentStore::resolved(std::string_view id_prefix,
                                                           size_t most) {
  std::vector<api::Incident> found;
  // Ids are ASCII.
  FABRICSCOPE_TRY(each_resolved("id BETWEEN ?1 AND ?1 || '~'", {id_prefix}, [&](api::Incident it) {
    found.push_back(std::move(it));
    return found.size() < most;
  }));
  return found;
}

Result<std::vector<api::Incident>> IncidentStore::resolved_that_began(Interval period) {
  std::vector<api::Incident> found;
  FABRICSCOPE_TRY(
      each_resolved("opened_at BETWEEN ? AND ?",
                    {to_timestamp(period.from).seconds(), to_timestamp(period.to).seconds()},
                    [&](api::Incident it) {
                      found.push_back(std::move(it));
                      return true;
                    }));
  return found;
}

Result<> IncidentStore::each_resolved_during(Interval period, const Position& after,
                                             const Visitor& visit, std::string_view sought) {
  // The lower bound keeps a recent period from going through all of history.
  return each_resolved(
      "opened_at >= (SELECT min(opened_at) FROM resolved INDEXED BY resolved_by_end "
      "              WHERE last_seen_at >= ?1) "
      "AND last_seen_at >= ?1 AND opened_at <= min(?2, ?3) AND (opened_at < ?3 OR id > ?4)",
      {to_timestamp(period.from).seconds(), to_timestamp(period.to).seconds(), after.opened_at,
       after.id},
      visit, sought);
}

Result<> IncidentStore::add_remarks(api::Incident& incident) {
  api::Incident remarks;
  bool sound = true;
  FABRICSCOPE_TRY(
      database_.query("SELECT message FROM remarks WHERE id = ?", {incident.id()},
                      [&](const sqlite::Row& row) { return sound = parse(row, remarks); }));
  if (!sound) return fail("{}: the notes of {} are damaged", database_.path(), incident.id());
  incident.MergeFrom(remarks);
  // Whoever took a cable has not taken its switch.
  if (incident.has_acknowledged() &&
      from_timestamp(incident.acknowledged().at()) < widened_at(incident)) {
    api::Remark& note = *incident.add_notes() = incident.acknowledged();
    note.set_text("Acknowledged it before it widened. " + note.text());
    incident.clear_acknowledged();
  }
  return {};
}

Result<> IncidentStore::save_remarks(const api::Incident& incident) {
  api::Incident remarks;
  if (incident.has_acknowledged()) *remarks.mutable_acknowledged() = incident.acknowledged();
  *remarks.mutable_notes() = incident.notes();
  return database_.execute("INSERT OR REPLACE INTO remarks VALUES (?, ?)",
                           {incident.id(), sqlite::Blob{remarks.SerializeAsString()}});
}

void IncidentStore::note_tick(Time now, uint32_t hosts) {
  constexpr int64_t kLongestGapSeconds = 30;
  const int64_t second = to_timestamp(now).seconds();
  const Spell last = spells_.back();
  if (second <= last.ended) return;
  const bool is_gap = second - last.ended > kLongestGapSeconds;
  if (is_gap || hosts != last.hosts) spells_.push_back({is_gap ? second : last.ended, 0, hosts});
  spells_.back().ended = second;
}

Result<IncidentStore::Watched> IncidentStore::watched(Interval period) {
  Watched sum;
  FABRICSCOPE_TRY(database_.query(
      "SELECT min(ended, ?2) - max(began, ?1), hosts FROM watched WHERE ended > ?1 AND began < ?2",
      {to_timestamp(period.from).seconds(), to_timestamp(period.to).seconds()},
      [&](const sqlite::Row& row) {
        sum.seconds += static_cast<double>(row.integer(0));
        sum.host_seconds += static_cast<double>(row.integer(0) * row.integer(1));
        return true;
      }));
  return sum;
}

Result<Time> IncidentStore::time_before_watching(Duration length) {
  int64_t left = length / 1s;
  Time found;
  FABRICSCOPE_TRY(database_.query("SELECT began, ended FROM watched ORDER BY began DESC", {},
                                  [&](const sqlite::Row& row) {
                                    left -= row.integer(1) - row.integer(0);
                                    if (left <= 0) found = Time((row.integer(0) - left) * 1s);
                                    return left > 0;
                                  }));
  return found;
}

Result<std::vector<std::string>> IncidentStore::oldest(Time resolved_before, int64_t most) {
  const int64_t before = to_timestamp(resolved_before).seconds();
  std::vector<std::string> ids;
  FABRICSCOPE_TRY(
      database_.query("SELECT message, id FROM resolved WHERE opened_at < ? ORDER BY opened_at",
                      {before}, [&](const sqlite::Row& row) {
                        api::Incident incident;
                        if (!parse(row, incident) || incident.resolved_at().seconds() < before)
                          ids.emplace_back(row.bytes(1));
                        return std::ssize(ids) < most;
                      }));
  return ids;
}

Result<bool> IncidentStore::has(const std::string& id) {
  const auto rows = database_.integer("SELECT count(*) FROM resolved WHERE id = ?", {id});
  FABRICSCOPE_TRY(rows);
  return *rows > 0;
}

Result<> IncidentStore::forget(const std::vector<std::string>& ids) {
  if (ids.empty()) return {};
  int64_t until = 0;
  FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
    for (const std::string& id : ids) {
      const auto began =
          database_.integer("DELETE FROM resolved WHERE id = ? RETURNING opened_at", {id});
      FABRICSCOPE_TRY(began);
      until = std::max(until, *began);
      FABRICSCOPE_TRY(database_.execute("DELETE FROM remarks WHERE id = ?", {id}));
    }
    FABRICSCOPE_TRY(database_.execute("DELETE FROM watched WHERE ended <= ?", {until}));
    return database_.execute("UPDATE OR REPLACE watched SET began = ?1 WHERE began < ?1", {until});
  }));
  for (Spell& it : spells_) it.began = std::min(std::max(it.began, until), it.ended);
  return {};
}

Result<uint64_t> IncidentStore::bytes() { return sqlite::bytes_in_use(database_); }

}  // namespace fabricscope::analyzer
