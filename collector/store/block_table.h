#pragma once

#include <deque>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/sqlite/database.h"
#include "proto/log.pb.h"

namespace fabricscope::collector {

// Records with consecutive cursors.
struct FrameRun {
  uint64_t first = 0;
  uint64_t last = 0;
  std::string frames;
  uint64_t reports = 0;
  std::string packed;  // until it is stored
};

// A place in the log: the cursor of the record that follows, and the packed bytes before it.
struct LogPlace {
  uint64_t cursor = 1;
  uint64_t offset = 0;
};

// The table `blocks`, in which a row holds the records of one commit, or a megabyte of them.
class BlockTable {
 public:
  explicit BlockTable(sqlite::Database& database) : database_(database) {}

  Result<> load();
  const LogPlace& end() const { return end_; }
  uint64_t head() const { return end_.cursor - 1; }

  // Within a transaction. Call `on_stored` once that is committed.
  Result<> insert(std::span<const FrameRun> runs);
  void on_stored(std::vector<FrameRun> runs);

  // The first sound run with records after the cursor; null if there is none. It lasts until the
  // next call.
  Result<const FrameRun*> run_after(uint64_t cursor);
  // The same, passing over those without a report.
  Result<const FrameRun*> reports_after(uint64_t cursor);
  uint64_t damaged() const { return damaged_.size(); }

  // Deleting a partition at once would take seconds, so it goes a few blocks at a time.
  uint64_t unswept_before(const LogPlace& place) const;
  Result<> sweep(const LogPlace& before, uint64_t bytes);

 private:
  // Returns the cursor that it has dealt with the log up to; `unpacked_` has it if it is sound.
  Result<uint64_t> unpack_after(uint64_t cursor);
  uint64_t end_of_damage(uint64_t cursor);
  void note_damage(uint64_t first, uint64_t last, const std::string& cause);

  sqlite::Database& database_;
  LogPlace swept_;
  LogPlace end_;
  std::deque<FrameRun> recent_;  // up to the head, for readers that keep up
  size_t recent_bytes_ = 0;
  FrameRun unpacked_;
  std::set<uint64_t> damaged_;  // by last cursor
};

}  // namespace fabricscope::collector
