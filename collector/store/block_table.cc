#include "collector/store/block_table.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "collector/store/block.h"
#include "common/sqlite/faults.h"

namespace fabricscope::collector {
namespace {

// A few seconds of the largest fleet.
constexpr size_t kRecentBytes = 24 << 20;

int64_t to_column(uint64_t value) { return static_cast<int64_t>(value); }

uint64_t from_column(const sqlite::Row& row, int column) {
  return static_cast<uint64_t>(row.integer(column));
}

bool is_damage(const Error& error) { return sqlite::fault_of(error) == sqlite::Fault::kDamaged; }

size_t memory_of(const FrameRun& run) { return sizeof run + run.frames.capacity(); }

}  // namespace

Result<> BlockTable::load() {
  FABRICSCOPE_TRY(database_.query(
      "SELECT last_cursor, bytes_before + length(block) FROM blocks ORDER BY 1 DESC LIMIT 1", {},
      [&](const sqlite::Row& row) {
        end_ = {from_column(row, 0) + 1, from_column(row, 1)};
        return false;
      }));
  const auto oldest = database_.integer("SELECT bytes_before FROM blocks ORDER BY last_cursor");
  if (!oldest && !is_damage(oldest.error())) return fail(oldest.error());
  swept_ = {1, static_cast<uint64_t>(oldest.value_or(0))};
  return {};
}

Result<> BlockTable::insert(std::span<const FrameRun> runs) {
  uint64_t offset = end_.offset;
  for (const FrameRun& run : runs) {
    if (run.frames.size() > kLargestBlockBytes)
      return fail("{}: a record of {} bytes is too large", database_.path(), run.frames.size());
    FABRICSCOPE_TRY(database_.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?)",
                                      {to_column(run.last), to_column(run.first), to_column(offset),
                                       to_column(run.reports), sqlite::Blob{run.packed}}));
    offset += run.packed.size();
  }
  return {};
}

void BlockTable::on_stored(std::vector<FrameRun> runs) {
  for (FrameRun& run : runs) {
    end_ = {run.last + 1, end_.offset + run.packed.size()};
    std::string().swap(run.packed);
    run.frames.shrink_to_fit();
    recent_bytes_ += memory_of(recent_.emplace_back(std::move(run)));
  }
  for (; recent_bytes_ > kRecentBytes; recent_.pop_front())
    recent_bytes_ -= memory_of(recent_.front());
}

Result<const FrameRun*> BlockTable::run_after(uint64_t cursor) {
  while (cursor < head()) {
    if (!recent_.empty() && cursor + 1 >= recent_.front().first) {
      return &*std::partition_point(recent_.begin(), recent_.end(),
                                    [&](const FrameRun& it) { return it.last <= cursor; });
    }
    if (cursor + 1 >= unpacked_.first && cursor < unpacked_.last) return &unpacked_;
    const auto reached = unpack_after(cursor);
    FABRICSCOPE_TRY(reached);
    if (*reached == unpacked_.last) return &unpacked_;
    cursor = *reached;
  }
  return nullptr;
}

Result<const FrameRun*> BlockTable::reports_after(uint64_t cursor) {
  const auto first = database_.integer(
      "SELECT first_cursor FROM blocks WHERE last_cursor > ? AND reports > 0 ORDER BY last_cursor",
      {to_column(cursor)});
  if (first && *first == 0) return nullptr;
  return run_after(std::max(cursor + 1, static_cast<uint64_t>(first.value_or(0))) - 1);
}

Result<uint64_t> BlockTable::unpack_after(uint64_t cursor) {
  FrameRun run{.first = cursor + 1, .last = head()};
  Result<std::string> frames = fail("it is missing");
  const auto read = database_.query(
      "SELECT last_cursor, first_cursor, block FROM blocks WHERE last_cursor > ? ORDER BY 1",
      {to_column(cursor)}, [&](const sqlite::Row& row) {
        run.last = std::clamp(from_column(row, 0), cursor + 1, head());
        run.first = from_column(row, 1);
        frames = unpack_frames(row.bytes(2));
        return false;
      });
  if (!read) {
    if (!is_damage(read.error())) return fail(read.error());
    run.last = end_of_damage(cursor);
    frames = fail("SQLite's pages are damaged");
  }
  if (!frames) {
    note_damage(run.first, run.last, frames.error().message);
    return run.last;
  }
  run.frames = std::move(*frames);
  unpacked_ = std::move(run);
  return unpacked_.last;
}

// Steps further and further over pages that cannot be read, and then back to where they end.
uint64_t BlockTable::end_of_damage(uint64_t cursor) {
  const auto next_after = [&](uint64_t it) {
    return database_.integer("SELECT last_cursor FROM blocks WHERE last_cursor > ? ORDER BY 1",
                             {to_column(it)});
  };
  // Only the block's own pages are damaged.
  if (const auto last = next_after(cursor))
    return std::clamp(static_cast<uint64_t>(*last), cursor + 1, head());
  uint64_t bad = cursor;
  uint64_t good = cursor + 1;
  while (good < head() && !next_after(good)) {
    bad = good;
    good = std::min(head(), 2 * good - cursor);
  }
  while (good - bad > 1) {
    const uint64_t middle = bad + (good - bad) / 2;
    (next_after(middle) ? good : bad) = middle;
  }
  return good;
}

void BlockTable::note_damage(uint64_t first, uint64_t last, const std::string& cause) {
  if (!damaged_.insert(last).second) return;
  spdlog::error("{}: skipping the block of records {} to {}, because {}; check the disk",
                database_.path(), first, last, cause);
}

uint64_t BlockTable::unswept_before(const LogPlace& place) const {
  return place.offset - std::min(place.offset, swept_.offset);
}

Result<> BlockTable::sweep(const LogPlace& before, uint64_t bytes) {
  if (unswept_before(before) == 0) return {};
  LogPlace next = before;
  Result<> swept = database_.transaction([&]() -> Result<> {
    FABRICSCOPE_TRY(database_.query(
        "SELECT first_cursor, bytes_before FROM blocks WHERE last_cursor BETWEEN ? AND ? "
        "ORDER BY last_cursor",
        {to_column(swept_.cursor), to_column(before.cursor - 1)}, [&](const sqlite::Row& row) {
          if (from_column(row, 1) < swept_.offset + bytes) return true;
          next = {std::min(from_column(row, 0), before.cursor), from_column(row, 1)};
          return false;
        }));
    return database_.execute("DELETE FROM blocks WHERE last_cursor BETWEEN ? AND ?",
                             {to_column(swept_.cursor), to_column(next.cursor - 1)});
  });
  // Damaged pages cannot be freed, and must not keep the rest.
  if (!swept && !is_damage(swept.error())) return swept;
  swept_ = next;
  return {};
}

}  // namespace fabricscope::collector
