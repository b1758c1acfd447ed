#pragma once

#include <map>
#include <string>
#include <utility>

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/base/time.h"
#include "common/sqlite/database.h"
#include "proto/log.pb.h"

namespace fabricscope::collector {

// Which reports have been stored. An agent delivers in order, so the highest sequence number of an
// epoch stands for all before it. The table `delivered` has those up to a checkpoint, and memory
// the rest, which the log's tail gives back after a crash.
class DeliveredKeys {
 public:
  explicit DeliveredKeys(sqlite::Database& database) : database_(database) {}

  // Whether the record's report is new. If so it is taken as stored, subject to `settle`.
  Result<bool> admit(const wire::Record& record);
  // Keeps or forgets what was admitted since the last call.
  void settle(bool stored);

  // The cursor that the table is complete up to.
  Result<uint64_t> checkpoint_cursor();
  bool wants_checkpoint() const;
  // Within a transaction. Call `on_checkpoint` once that is committed.
  Result<> write_checkpoint(uint64_t head);
  void on_checkpoint();

  Result<> forget_before(Time time);

 private:
  using Key = std::pair<std::string, uint64_t>;  // agent and epoch
  struct Mark {
    uint64_t sequence = 0;
    int64_t at_us = 0;
    bool saved = false;
  };

  Result<uint64_t> highest(const Key& key);

  sqlite::Database& database_;
  boost::unordered_flat_map<Key, Mark> marks_;
  std::map<Key, Mark> admitted_;
  uint64_t unsaved_reports_ = 0;
};

}  // namespace fabricscope::collector
