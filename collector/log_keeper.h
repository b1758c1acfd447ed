#pragma once

#include <optional>

#include "collector/restatement.h"
#include "collector/retention.h"

namespace fabricscope::collector {

// Keeps a collector and its store in step.
class LogKeeper {
 public:
  // Short enough that a restart replays little, long enough that restatements cost little.
  static constexpr Duration kPartitionLength = 10min;
  // More than the analyzer's window, so that a restarted one sees what it saw before.
  static constexpr Duration kReaderWarmUp = 6min;

  LogKeeper(Collector& collector, Store& store, Duration retention,
            uint64_t retention_bytes = Retention::kDefaultBytes,
            size_t slice = Restatement::kUsualSlice)
      : collector_(&collector),
        store_(store),
        retention_(store, retention, retention_bytes),
        slice_(slice) {}

  // Rebuilds the collector from the store. Returns the time of the last record.
  Result<Time> restore();

  // Stores what the collector has gathered. On failure those records are lost: agents send their
  // reports again, and the rest is restated.
  // A routine restatement goes on by one slice with each call that follows a tick.
  Result<> commit(Time now);

  // Goes on with another collector, and so with a new partition.
  void start_over(Collector& collector) {
    collector_ = &collector;
    has_stated_topology_ = false;
    partition_started_at_.reset();
    restatement_.reset();
  }

  const Appended& totals() const { return totals_; }
  const Retention& retention() const { return retention_; }

 private:
  struct Failure {
    Time at;
    Error error;
  };

  Result<> write(Time now, std::vector<wire::Record> records);
  Result<> begin_partition(Time now, bool at_once);
  Result<> complete_partition();
  void amend_tick(Time now, wire::Tick& tick) const;

  Collector* collector_;
  Store& store_;
  Retention retention_;
  size_t slice_;
  std::optional<Time> partition_started_at_;  // none while the log lacks something
  std::optional<Restatement> restatement_;    // that is under way
  bool has_stated_topology_ = false;
  std::optional<Failure> failure_;
  Time resumed_at_;              // after the last failure
  uint64_t damaged_blocks_ = 0;  // when the partition began
  Appended totals_;
};

}  // namespace fabricscope::collector
