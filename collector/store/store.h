#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"
#include "proto/discovery.pb.h"
#include "proto/log.pb.h"

namespace fabricscope::collector {

struct Appended {
  uint64_t reports = 0;
  uint64_t duplicates = 0;
};

// One spell in which a topology was in use. A version that comes back has another.
struct TopologySpell {
  uint64_t version = 0;
  Time since;
  uint32_t devices = 0;
  uint32_t cables = 0;
};

// What a store holds, as far as it knows without asking its disk or its server.
struct StoreState {
  uint64_t bytes = 0;         // of the records that are kept, as packed, with the engine's overhead
  uint64_t newest_bytes = 0;  // the part of that since the newest complete partition began
  uint64_t disk_bytes = 0;    // with the room that dropped records have left for new ones
  uint64_t partitions = 0;    // complete ones
  std::optional<Time> oldest;   // when the first of those began
  uint64_t damaged_blocks = 0;  // that reads have skipped since it was opened, each counted once
  // The disk has no room to grow into, and dropping a partition would make room for new records.
  bool wants_room = false;
};

// The evidence log on disk, in partitions by time. Cursors rise from 1. Each call that writes does
// all of its work durably, or none. Records are read back as they were given, but for their cursors
// and for `coarsen_delays`.
class Store {
 public:
  virtual ~Store() = default;

  // Made up when the store is created.
  virtual const std::string& log_id() const = 0;
  virtual const wire::ProbeKey& probe_key() const = 0;
  virtual uint64_t head() const = 0;
  virtual StoreState state() const = 0;

  // A partition begins by restating all that a reader needs to start there. `first` is the start of
  // that, with the topology, and the rest may be appended among other records. Until the partition
  // is complete its records count as more of the one before: no reader is sent to it, and it lets
  // nothing be dropped. One that is begun and never completed stays so.
  virtual Result<> begin_partition(Time now, std::vector<wire::Record> first) = 0;
  virtual Result<> complete_partition() = 0;
  // Requires a partition to have begun. A report whose key has been stored before is left out.
  virtual Result<Appended> append(std::vector<wire::Record> records) = 0;
  // When each complete partition began, oldest first.
  virtual std::vector<Time> partition_starts() const = 0;
  // Drops the oldest partition, unless it is the only one. Returns whether it did.
  virtual Result<bool> drop_oldest() = 0;

  // A serialized LogBatch of the records after a cursor, up to about `max_bytes`. Those that are
  // dropped or damaged are skipped, and the batch then has `has_gap`, unless `after` is 0.
  virtual Result<std::string> read_serialized(uint64_t after, size_t max_bytes) = 0;
  Result<wire::LogBatch> read(uint64_t after, size_t max_bytes) {
    const auto bytes = read_serialized(after, max_bytes);
    FABRICSCOPE_TRY(bytes);
    wire::LogBatch batch;
    if (!batch.ParseFromString(*bytes)) return fail("the log after record {} is malformed", after);
    return batch;
  }
  // The cursor to read after, to begin with the partition that was being written `warm_up` before
  // the one that holds `cursor` began.
  virtual uint64_t rewind(uint64_t cursor, Duration warm_up) const = 0;
  // The same, to begin with the partition that was being written at `time`, or else the oldest.
  virtual uint64_t rewind_to(Time time) const = 0;

  // The topologies that partitions have begun with, newest first. They outlast those partitions, as
  // incidents do, up to `kMostTopologies`.
  static constexpr int64_t kMostTopologies = 100;
  virtual Result<std::vector<TopologySpell>> topologies() = 0;
  // Requires the version of one of those.
  virtual Result<wire::Topology> topology(uint64_t version) = 0;

  // What discovery has seen. Only the last is kept, and there is none at first.
  virtual Result<> keep_sightings(const stored::Sightings& sightings) = 0;
  virtual Result<stored::Sightings> sightings() = 0;
};

// Cursors up to `least_head` that are not yet used never will be, and are a gap to readers.
Result<std::unique_ptr<Store>> open_sqlite_store(const std::filesystem::path& path,
                                                 uint64_t least_head = 0);

}  // namespace fabricscope::collector
