#pragma once

#include <optional>
#include <set>
#include <vector>

#include "collector/store/clickhouse.h"
#include "proto/cluster.pb.h"

// The `log` table. A write is some rows of records, of which the last closes it with its marks.
// Rows beyond the last such row that the next segment's owner found are void.
namespace fabricscope::collector {

// The `closes` of a write's last row; that of the others is 0.
inline constexpr uint64_t kCloses = 1;
inline constexpr uint64_t kClosesWhole = 2;

constexpr uint64_t first_segment_of(uint64_t term) { return term << 32; }

struct LogBlock {
  uint64_t first_cursor = 0;
  uint64_t last_cursor = 0;
  std::string bytes;
};

// It may be sent any number of times.
struct LogWrite {
  uint64_t term = 0;
  std::vector<std::pair<const char*, std::string>> inserts;  // each table with its rows
  std::set<uint64_t> kept_segments;                          // if others are to be dropped
  std::vector<uint64_t> dropped_topologies;
};

// Returns false if a later term has been claimed, so that the write may be void.
Result<bool> send_write(ClickHouse& server, const LogWrite& write);
// Only once it has been sent.
Result<> drop_what_it_frees(ClickHouse& server, const LogWrite& write);

// Those of the latest segment, of which the first is whole. None in a new log.
Result<std::vector<stored::LogMarks>> read_marks(ClickHouse& server);
// Packed and in order, from the block that holds `first`, until they would unpack to `max_bytes`.
Result<std::vector<LogBlock>> read_blocks(ClickHouse& server, uint64_t segment, uint64_t first,
                                          uint64_t last, size_t max_bytes);

void add_fleet_change(const stored::Fleet& change, stored::Fleet& fleet);

// Follows the fleet's book as the log's writes change it.
class FleetTail {
 public:
  // The changes since the last call. The very first is whole.
  Result<std::vector<stored::Fleet>> read(ClickHouse& server);

 private:
  uint64_t segment_ = 0;
  uint64_t serial_ = 0;
};

}  // namespace fabricscope::collector
