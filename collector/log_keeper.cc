#include "collector/log_keeper.h"

#include <spdlog/spdlog.h>

namespace fabricscope::collector {
namespace {

// Each try after a failure begins a restatement, which is too dear for every commit.
constexpr Duration kStoreRetryAfter = 500ms;

}  // namespace

Result<Time> LogKeeper::restore() {
  constexpr size_t kBatchBytes = 1 << 20;
  Time last;
  for (uint64_t cursor = store_.rewind(store_.head(), Duration()); cursor < store_.head();) {
    const auto bytes = store_.read_serialized(cursor, kBatchBytes);
    FABRICSCOPE_TRY(bytes);
    google::protobuf::ArenaOptions options;
    options.start_block_size = options.max_block_size = kBatchBytes;
    google::protobuf::Arena arena(options);
    auto& batch = *google::protobuf::Arena::CreateMessage<wire::LogBatch>(&arena);
    if (!batch.ParseFromString(*bytes)) return fail("the log after record {} is malformed", cursor);
    if (batch.records().empty()) break;
    for (const wire::Record& record : batch.records()) {
      collector_->restore(record);
      cursor = record.cursor();
      last = from_micros(record.at_us());
    }
  }
  return last;
}

Result<> LogKeeper::commit(Time now) {
  std::vector<wire::Record> records = collector_->take_records();
  if (failure_ && now >= failure_->at && now - failure_->at < kStoreRetryAfter)
    return fail(failure_->error);
  if (std::exchange(failure_, std::nullopt)) resumed_at_ = now;
  Result<> written = write(now, std::move(records));
  collector_->set_unlogged(!written);
  if (!written) {
    partition_started_at_.reset();
    restatement_.reset();
    failure_ = {now, written.error()};
  }
  // Also after a failure, as it may make the room that was lacking.
  retention_.enforce(now);
  return written;
}

Result<> LogKeeper::write(Time now, std::vector<wire::Record> records) {
  if (!has_stated_topology_) {
    // Nothing can be read without it. The restatement says all but these, and says it better.
    FABRICSCOPE_TRY(begin_partition(now, true));
    has_stated_topology_ = true;
    std::erase_if(records, [](const wire::Record& it) {
      return !it.has_report() && !it.has_job_report() && !it.has_lookup();
    });
    if (records.empty()) return {};
  }
  const bool ticked = !records.empty() && records.back().has_tick();
  if (ticked) amend_tick(now, *records.back().mutable_tick());
  if (!records.empty()) {
    const auto appended = store_.append(std::move(records));
    FABRICSCOPE_TRY(appended);
    totals_.reports += appended->reports;
    totals_.duplicates += appended->duplicates;
  }
  // Readers cannot follow the reports until they have what was lost.
  if (!partition_started_at_) return begin_partition(now, true);
  if (restatement_) {
    if (!ticked) return {};
    FABRICSCOPE_TRY(store_.append(restatement_->next_slice(now)));
    return restatement_->done() ? complete_partition() : Result<>();
  }
  // A reader that has skipped a damaged block may lack plans and paths.
  const bool due = now - *partition_started_at_ >= kPartitionLength ||
                   retention_.wants_partition() || store_.state().damaged_blocks > damaged_blocks_;
  return due ? begin_partition(now, false) : Result<>();
}

Result<> LogKeeper::begin_partition(Time now, bool at_once) {
  // They can be seen again, and the evidence cannot.
  if (const auto kept = store_.keep_sightings(collector_->discovery().sightings()); !kept)
    spdlog::warn("what discovery has seen is not saved: {}", kept.error().message);
  // The tick brings the plans up to date. Those that are all said again need not be said first.
  collector_->tick(now);
  std::vector<wire::Record> news = collector_->take_records();
  wire::Record tick = std::move(news.back());
  news.pop_back();
  amend_tick(now, *tick.mutable_tick());

  Restatement restatement(*collector_, slice_);
  std::vector<wire::Record> records = restatement.next_slice(now);
  if (!at_once && !restatement.done()) {
    std::move(news.begin(), news.end(), std::back_inserter(records));
  }
  news.clear();
  const auto is_last = [&] { return !at_once || restatement.done(); };
  if (is_last()) records.push_back(tick);
  FABRICSCOPE_TRY(store_.begin_partition(now, std::move(records)));
  while (!is_last()) {
    records = restatement.next_slice(now);
    if (is_last()) records.push_back(tick);
    FABRICSCOPE_TRY(store_.append(std::move(records)));
  }
  partition_started_at_ = now;
  damaged_blocks_ = store_.state().damaged_blocks;
  if (restatement.done()) return complete_partition();
  restatement_ = std::move(restatement);
  return {};
}

Result<> LogKeeper::complete_partition() {
  restatement_.reset();
  FABRICSCOPE_TRY(store_.complete_partition());
  retention_.on_partition();
  return {};
}

void LogKeeper::amend_tick(Time now, wire::Tick& tick) const {
  // The log lacks what was heard while it could not be written, so nobody's silence then counts.
  tick.set_listening_since_us(std::max(tick.listening_since_us(), to_micros(resumed_at_)));
  if (auto warning = retention_.warning(now)) tick.add_warnings(std::move(*warning));
  if (const uint64_t damaged = store_.state().damaged_blocks; damaged > 0) {
    tick.add_warnings(fmt::format(
        "Damaged blocks of the evidence log have been skipped: {}. Check the collector's disk.",
        damaged));
  }
}

}  // namespace fabricscope::collector
