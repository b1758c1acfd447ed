#pragma once

#include <optional>

#include "collector/collector.h"
#include "collector/store/store.h"

namespace fabricscope::collector {

// Keeps a collector and its store in step.
class LogKeeper {
 public:
  // Short enough that a restart replays little, long enough that restatements cost little.
  static constexpr Duration kPartitionLength = 10min;
  // More than the analyzer's window, so that a restarted one sees what it saw before.
  static constexpr Duration kReaderWarmUp = 6min;

  LogKeeper(Collector& collector, Store& store, Duration retention)
      : collector_(&collector), store_(store), retention_(retention) {}

  // Rebuilds the collector from the store. Returns the time of the last record.
  Result<Time> restore();

  // Stores what the collector has gathered; the first call must come before it hears anyone. On
  // failure those records are lost: agents send their reports again, and the rest is restated.
  Result<> commit(Time now);

  // Goes on with another collector, and so with a new partition.
  void start_over(Collector& collector) {
    collector_ = &collector;
    partition_started_at_.reset();
  }

  const Appended& totals() const { return totals_; }

 private:
  Collector* collector_;
  Store& store_;
  Duration retention_;
  std::optional<Time> partition_started_at_;
  Appended totals_;
};

}  // namespace fabricscope::collector
