#include "collector/log_keeper.h"

#include <spdlog/spdlog.h>

namespace fabricscope::collector {

Result<Time> LogKeeper::restore() {
  constexpr size_t kBatchBytes = 4 << 20;
  Time last;
  for (uint64_t cursor = store_.rewind(store_.head(), Duration()); cursor < store_.head();) {
    const auto batch = store_.read(cursor, kBatchBytes);
    FABRICSCOPE_TRY(batch);
    if (batch->records().empty()) break;
    for (const wire::Record& record : batch->records()) {
      collector_->restore(record);
      cursor = record.cursor();
      last = from_micros(record.at_us());
    }
  }
  return last;
}

Result<> LogKeeper::commit(Time now) {
  if (auto records = collector_->take_records(); !records.empty()) {
    const auto appended = store_.append(std::move(records));
    if (!appended) {
      partition_started_at_.reset();
      return fail(appended.error());
    }
    totals_.reports += appended->reports;
    totals_.duplicates += appended->duplicates;
  }
  if (partition_started_at_ && now - *partition_started_at_ < kPartitionLength) return {};
  partition_started_at_.reset();
  FABRICSCOPE_TRY(store_.drop_before(now - retention_));
  // They can be seen again, and the evidence cannot.
  if (const auto kept = store_.keep_sightings(collector_->discovery().sightings()); !kept)
    spdlog::warn("what discovery has seen is not saved: {}", kept.error().message);
  FABRICSCOPE_TRY(store_.begin_partition(now, collector_->restate(now)));
  partition_started_at_ = now;
  return {};
}

}  // namespace fabricscope::collector
