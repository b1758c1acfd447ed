#include "analyzer/incidents/store.h"

#include <algorithm>
#include <array>

namespace fabricscope::analyzer {
namespace {

constexpr std::array kSchemaSteps = {R"sql(
  CREATE TABLE progress (only_row INTEGER PRIMARY KEY CHECK (only_row = 1), message BLOB NOT NULL);
  CREATE TABLE resolved (id TEXT PRIMARY KEY, opened_at INTEGER NOT NULL, message BLOB NOT NULL);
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
  return IncidentStore(std::move(*database));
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
  if (!sound) return fail("{}: the open incidents are damaged", database_.path());
  return progress;
}

Result<> IncidentStore::save(const stored::Progress& progress,
                             const std::vector<api::Incident>& newly_resolved) {
  return database_.transaction([&]() -> Result<> {
    for (const api::Incident& incident : newly_resolved) {
      FABRICSCOPE_TRY(database_.execute("INSERT OR REPLACE INTO resolved VALUES (?, ?, ?)",
                                        {incident.id(), incident.opened_at().seconds(),
                                         sqlite::Blob{incident.SerializeAsString()}}));
    }
    return database_.execute("INSERT OR REPLACE INTO progress VALUES (1, ?)",
                             {sqlite::Blob{progress.SerializeAsString()}});
  });
}

Result<std::vector<api::Incident>> IncidentStore::resolved(std::string_view id_prefix) {
  std::vector<api::Incident> incidents;
  bool sound = true;
  FABRICSCOPE_TRY(database_.query(
      "SELECT message FROM resolved WHERE substr(id, 1, length(?1)) = ?1 ORDER BY opened_at DESC, "
      "id",
      {id_prefix},
      [&](const sqlite::Row& row) { return sound = parse(row, incidents.emplace_back()); }));
  if (!sound) return fail("{}: a resolved incident is damaged", database_.path());
  return incidents;
}

}  // namespace fabricscope::analyzer
