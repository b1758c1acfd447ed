#pragma once

#include <filesystem>
#include <memory>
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

// The evidence log on disk, in partitions by time. Cursors count its records from 1. Each call
// that writes does all of its work durably, or none.
class Store {
 public:
  virtual ~Store() = default;

  // Made up when the store is created.
  virtual const std::string& log_id() const = 0;
  virtual const wire::ProbeKey& probe_key() const = 0;
  virtual uint64_t head() const = 0;

  // `restatement` holds all that a reader needs to start here.
  virtual Result<> begin_partition(Time now, std::vector<wire::Record> restatement) = 0;
  // Requires a partition. A report whose key has been stored before is left out.
  virtual Result<Appended> append(std::vector<wire::Record> records) = 0;
  // Drops the partitions that ended before `time`.
  virtual Result<> drop_before(Time time) = 0;

  // The records after a cursor, up to about `max_bytes`, from the oldest kept if it is gone.
  virtual Result<wire::LogBatch> read(uint64_t after, size_t max_bytes) = 0;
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

Result<std::unique_ptr<Store>> open_sqlite_store(const std::filesystem::path& path);

}  // namespace fabricscope::collector
