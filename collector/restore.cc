#include "collector/restore.h"

#include "collector/fleet/fleet_book.h"
#include "collector/store/store.h"

namespace fabricscope::collector {
namespace {

Result<> open_restored(const std::filesystem::path& folder) {
  // A log gains under a record a microsecond, so no reader has seen this cursor. One that had read
  // past the backup's end then finds a gap, and not other records under the cursors that it knows.
  const auto unused = static_cast<uint64_t>(to_micros(wall_time()));
  const auto store = open_sqlite_store(folder / "collector.db", unused);
  FABRICSCOPE_TRY(store);
  FABRICSCOPE_TRY(FleetBook::open(folder / "fleet.db", (*store)->probe_key(), wall_time()));
  return {};
}

}  // namespace

backup::Keeping keeping_of_data() {
  return {"fabricscope-collector", "collector.db", open_restored};
}

}  // namespace fabricscope::collector
