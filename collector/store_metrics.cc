#include "collector/store_metrics.h"

#include "common/sqlite/fault_metrics.h"

namespace fabricscope::collector {

void describe_store(const Store& store, const Retention& retention, Scrape& scrape) {
  const StoreState state = store.state();
  scrape.gauge("collector_store_bytes", "What the evidence log holds.",
               static_cast<double>(state.bytes));
  scrape.gauge("collector_store_limit_bytes", "What it may hold.",
               static_cast<double>(retention.most_bytes()));
  scrape.gauge("collector_store_disk_bytes", "What it takes on disk, with room for new records.",
               static_cast<double>(state.disk_bytes));
  if (state.oldest) {
    scrape.gauge("collector_store_oldest_timestamp_seconds", "The time of its oldest record.",
                 to_seconds(state.oldest->time_since_epoch()));
  }
  for (size_t cause = 0; cause < Retention::kCauseNames.size(); ++cause) {
    scrape.counter("collector_store_dropped_partitions_total", "Partitions that were dropped.",
                   retention.dropped()[cause], {{"cause", Retention::kCauseNames[cause]}});
  }
  scrape.counter("collector_store_damaged_blocks_total", "Damaged blocks that reads have skipped.",
                 state.damaged_blocks);
  sqlite::describe_faults(scrape);
}

}  // namespace fabricscope::collector
