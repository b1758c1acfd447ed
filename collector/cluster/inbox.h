#pragma once

#include <map>
#include <span>
#include <vector>

#include "collector/store/clickhouse_store.h"

// The `inbox` table: what collectors have acknowledged, on its way to the log. Each writer numbers
// its blocks and sends one insert at a time. So a block can land behind the owner's place only if
// its insert was given up on, and then its reports were not acknowledged and come again.
namespace fabricscope::collector {

// Entries that are to be inserted together.
class InboxLoad {
 public:
  struct Block {
    Time at;  // of its first entry
    std::string entries;
  };

  void add(stored::InboxBlock::Entry entry);
  const std::vector<Block>& blocks() const { return blocks_; }
  size_t bytes() const { return bytes_; }

 private:
  std::vector<Block> blocks_;
  size_t bytes_ = 0;
};

// Times are those of a steady clock, here and in the reader.
class InboxWriter {
 public:
  // Then it takes another id, so that the rows of the last can be dropped as one partition.
  static constexpr Duration kLife = 2min;

  Result<> write(ClickHouse& server, const InboxLoad& load);

 private:
  SmoothClock clock_;
  Time born_;
  uint64_t id_ = 0;
  uint64_t blocks_ = 0;
};

// Some blocks of one look at the inbox, to be read together.
struct InboxPage {
  InboxPlaces after;
  InboxPlaces through;
  Time oldest;
};

struct InboxEntries {
  std::vector<stored::InboxBlock::Entry> entries;  // in the order that they were received
  uint64_t damaged_blocks = 0;
};

class InboxReader {
 public:
  // Far beyond the time in which a writer has any block acknowledged.
  static constexpr Duration kDropWritersAfter = 4 * InboxWriter::kLife;

  // All that waits beyond `places`, oldest first. Those must be durable, as it also drops writers
  // that are over and have been read to their end, and takes them out of `places`.
  Result<std::vector<InboxPage>> look(ClickHouse& server, Time now, InboxPlaces& places,
                                      size_t page_bytes);
  static Result<InboxEntries> read(ClickHouse& server, const InboxPage& page);

  // Why the last drop failed; empty if it did not.
  const std::string& drop_problem() const { return drop_problem_; }

 private:
  std::map<uint64_t, Time> known_since_;  // by writer
  std::string drop_problem_;
};

}  // namespace fabricscope::collector
