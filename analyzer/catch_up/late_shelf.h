#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <vector>

#include "common/sqlite/database.h"
#include "proto/log.pb.h"

namespace fabricscope::analyzer {

// Sorts records by time in a file, since an hour of a large fabric's does not fit in memory. The
// file goes with it.
class LateShelf {
 public:
  // Empties any file that is there.
  static Result<std::unique_ptr<LateShelf>> create(const std::filesystem::path& path);
  LateShelf(const LateShelf&) = delete;
  LateShelf& operator=(const LateShelf&) = delete;
  ~LateShelf();

  // All must be added before the first is looked at. Those of one time keep their order.
  Result<> add(const std::vector<wire::Record>& records);
  // Null when there are no more.
  Result<wire::Record*> earliest();
  void pop() { page_.pop_front(); }

 private:
  explicit LateShelf(sqlite::Database database) : database_(std::move(database)) {}

  sqlite::Database database_;
  std::deque<wire::Record> page_;
  int64_t read_to_us_ = INT64_MIN;
  int64_t read_to_row_ = 0;
  bool is_exhausted_ = false;
};

}  // namespace fabricscope::analyzer
