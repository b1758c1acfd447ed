#include "collector/store/row_upgrade.h"

#include <spdlog/spdlog.h>

#include "collector/store/block.h"

namespace fabricscope::collector {
namespace {

// Returns whether the table has more.
Result<bool> pack_some_rows(sqlite::Database& database, BlockTable& blocks,
                            const std::string& table) {
  std::vector<FrameRun> runs(1);
  FrameRun& run = runs.front();
  int64_t reached = 0;
  FABRICSCOPE_TRY(database.query(
      fmt::format("SELECT cursor, record FROM {} ORDER BY 1", table), {},
      [&](const sqlite::Row& row) {
        reached = row.integer(0);
        wire::Record record;
        if (!record.ParseFromArray(row.bytes(1).data(), static_cast<int>(row.bytes(1).size()))) {
          spdlog::error("{}: leaving out record {}, which is damaged", database.path(), reached);
          return false;
        }
        run.last = static_cast<uint64_t>(reached);
        if (run.frames.empty()) run.first = run.last;
        record.set_cursor(run.last);
        add_frame(record, run.frames);
        return run.frames.size() < kUsualBlockBytes;
      }));
  if (reached == 0) return false;
  // Their keys are all in `delivered`, so the reports need not be counted.
  run.packed = pack_frames(run.frames);
  if (run.frames.empty()) runs.clear();
  FABRICSCOPE_TRY(database.transaction([&]() -> Result<> {
    FABRICSCOPE_TRY(
        database.execute(fmt::format("DELETE FROM {} WHERE cursor <= ?", table), {reached}));
    return blocks.insert(runs);
  }));
  blocks.on_stored(std::move(runs));
  return true;
}

}  // namespace

Result<> pack_old_rows(sqlite::Database& database, BlockTable& blocks) {
  std::vector<int64_t> partitions;
  FABRICSCOPE_TRY(database.query(
      "SELECT first_cursor FROM partitions JOIN sqlite_schema ON name = 'log_' || first_cursor "
      "ORDER BY 1",
      {}, [&](const sqlite::Row& row) {
        partitions.push_back(row.integer(0));
        return true;
      }));
  if (!partitions.empty())
    spdlog::info("{}: packing {} partitions of an older format", database.path(),
                 partitions.size());
  for (const int64_t first : partitions) {
    const std::string table = fmt::format("log_{}", first);
    FABRICSCOPE_TRY(database.execute(
        "UPDATE partitions SET bytes_before = ? WHERE first_cursor = ? AND bytes_before IS NULL",
        {static_cast<int64_t>(blocks.end().offset), first}));
    for (Result<bool> more = true; *more;) {
      more = pack_some_rows(database, blocks, table);
      FABRICSCOPE_TRY(more);
    }
    FABRICSCOPE_TRY(database.execute("DROP TABLE " + table));
  }
  return {};
}

}  // namespace fabricscope::collector
