#include "collector/store/delivered_keys.h"

namespace fabricscope::collector {
namespace {

// A start reads so many again, in about a second. The largest fleet sends them in 40 s.
constexpr uint64_t kReportsBetweenCheckpoints = 1 << 16;

}  // namespace

Result<uint64_t> DeliveredKeys::highest(const Key& key) {
  if (const auto it = admitted_.find(key); it != admitted_.end()) return it->second.sequence;
  if (const auto it = marks_.find(key); it != marks_.end()) return it->second.sequence;
  return database_
      .integer("SELECT sequence FROM delivered WHERE agent = ? AND epoch = ?",
               {key.first, static_cast<int64_t>(key.second)})
      .map([](int64_t sequence) { return static_cast<uint64_t>(sequence); });
}

Result<bool> DeliveredKeys::admit(const wire::Record& record) {
  const wire::Report& report = record.report().report();
  Key key{report.agent(), report.epoch()};
  const auto known = highest(key);
  FABRICSCOPE_TRY(known);
  if (report.sequence() <= *known) return false;
  admitted_[std::move(key)] = {report.sequence(), record.at_us()};
  ++unsaved_reports_;
  return true;
}

void DeliveredKeys::settle(bool stored) {
  if (stored) {
    for (const auto& [key, mark] : admitted_) marks_[key] = mark;
  }
  admitted_.clear();
}

Result<uint64_t> DeliveredKeys::checkpoint_cursor() {
  return database_.integer("SELECT cursor FROM delivered_until").map([](int64_t cursor) {
    return static_cast<uint64_t>(cursor);
  });
}

bool DeliveredKeys::wants_checkpoint() const {
  return unsaved_reports_ >= kReportsBetweenCheckpoints;
}

Result<> DeliveredKeys::write_checkpoint(uint64_t head) {
  const std::string sql =
      "INSERT INTO delivered VALUES (?, ?, ?, ?) "
      "ON CONFLICT DO UPDATE SET sequence = excluded.sequence, at_us = excluded.at_us";
  for (const auto& [key, mark] : marks_) {
    if (mark.saved) continue;
    FABRICSCOPE_TRY(database_.execute(sql, {key.first, static_cast<int64_t>(key.second),
                                            static_cast<int64_t>(mark.sequence), mark.at_us}));
  }
  return database_.execute("REPLACE INTO delivered_until VALUES (1, ?)",
                           {static_cast<int64_t>(head)});
}

// Memory keeps only the keys that were heard since the checkpoint before.
void DeliveredKeys::on_checkpoint() {
  boost::unordered::erase_if(marks_, [](const auto& it) { return it.second.saved; });
  for (auto& [key, mark] : marks_) mark.saved = true;
  unsaved_reports_ = 0;
}

Result<> DeliveredKeys::forget_before(Time time) {
  return database_.execute("DELETE FROM delivered WHERE at_us < ?", {to_micros(time)});
}

}  // namespace fabricscope::collector
