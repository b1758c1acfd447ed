#pragma once

#include "analyzer/api/edition.h"
#include "analyzer/archive/link_minute.h"
#include "analyzer/archive/rollup_store.h"
#include "analyzer/engine.h"

namespace fabricscope::archive {

// Adds each minute of the evidence to the store, a step with each tick: first it counts the flows
// of every host, and then it writes the ports of every device.
//
// A minute is begun once its losses have been judged, and is written before any of it leaves the
// evidence. So nothing is held over, and after a crash it is simply counted again from the log;
// the store passes over the devices that it has.
class Rollups {
 public:
  // From the start of a minute. An unanswered probe may wait for two routine reports.
  static constexpr Duration kBegunAfter = 82s;
  static constexpr Duration kDoneAfter = analyzer::Evidence::kWindow - 2s;

  // `least_work` is in flows, and is done in one step.
  explicit Rollups(RollupStore store, size_t least_work = 20'000)
      : store_(std::move(store)), least_work_(least_work) {}

  // Call on each tick of the live engine, before its cursor is saved. What it could not write is
  // tried again for some seconds, and is then missing. Returns whether it wrote anything.
  Result<bool> step(const analyzer::Engine& engine);

  RollupStore& store() { return store_; }
  const RollupStore& store() const { return store_; }
  // That were begun and not finished.
  uint64_t minutes_missed() const { return minutes_missed_; }

 private:
  struct Pass {
    Time minute;
    bool is_over = true;
    uint32_t next_to_count = 0;
    uint32_t next_to_write = 0;
    size_t work_left = 0;
  };
  struct Entry {
    int64_t id = 0;  // 0 until it has been entered in the store
    std::vector<uint32_t> positions;
  };

  Result<> begin(const analyzer::Evidence& evidence, Time minute);
  void give_up();
  Result<> write(const analyzer::Evidence& evidence, size_t work);
  Result<> write_device(const analyzer::Evidence& evidence, DeviceId device);
  Result<> write_fabric();

  RollupStore store_;
  size_t least_work_;
  analyzer::Edition edition_;
  uint64_t forgettings_ = 0;
  std::vector<Entry> entries_;  // by device
  Pass pass_;
  LinkMinute links_;
  uint64_t minutes_missed_ = 0;
};

}  // namespace fabricscope::archive
