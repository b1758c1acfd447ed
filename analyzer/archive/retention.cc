#include "analyzer/archive/retention.h"

namespace fabricscope::archive {
namespace {

constexpr int64_t kMostExpired = 100;
// Few at a time, so as not to go far below the limit.
constexpr int64_t kMostDroppedForSize = 20;
constexpr int64_t kRowsCheckedForStrays = 100;
constexpr size_t kMostStraysFollowed = 10'000;

}  // namespace

Retention::Retention(const RetentionSettings& settings, analyzer::IncidentStore& store,
                     std::vector<analyzer::IncidentRows> rows, recovery::Journal& journal)
    : settings_(settings),
      store_(store),
      rows_(std::move(rows)),
      strays_(rows_.size()),
      journal_(journal) {}

// The store goes last, so that after a crash it still lists what is left to do.
Result<> Retention::forget(const std::vector<std::string>& ids) {
  for (analyzer::IncidentRows& it : rows_) FABRICSCOPE_TRY(it.forget(ids));
  return store_.forget(ids);
}

Result<bool> Retention::is_too_large() {
  auto bytes = store_.bytes();
  FABRICSCOPE_TRY(bytes);
  for (analyzer::IncidentRows& it : rows_) {
    const auto more = it.bytes();
    FABRICSCOPE_TRY(more);
    *bytes += *more;
  }
  return *bytes > settings_.incident_bytes;
}

Result<> Retention::drop_strays(analyzer::IncidentRows& rows, Strays& strays,
                                const std::set<std::string>& at_hand) {
  const auto ids = rows.ids_after(strays.after, kRowsCheckedForStrays);
  FABRICSCOPE_TRY(ids);
  strays.after = std::ssize(*ids) < kRowsCheckedForStrays ? "" : ids->back();
  std::vector<std::string> overdue;
  for (const std::string& id : *ids) {
    const auto is_stored = store_.has(id);
    FABRICSCOPE_TRY(is_stored);
    if (*is_stored || at_hand.contains(id)) {
      strays.since.erase(id);
    } else if (const auto known = strays.since.find(id); known == strays.since.end()) {
      if (strays.since.size() < kMostStraysFollowed) strays.since[id] = steps_;
    } else if (steps_ - known->second >= kStepsOfGrace) {
      overdue.push_back(id);
      strays.since.erase(known);
    }
  }
  return rows.forget(overdue);
}

Result<> Retention::prune_incidents(const std::set<std::string>& at_hand) {
  ++steps_;
  const auto horizon = store_.time_before_watching(settings_.incidents);
  FABRICSCOPE_TRY(horizon);
  const auto expired = store_.oldest(*horizon, kMostExpired);
  FABRICSCOPE_TRY(expired);
  FABRICSCOPE_TRY(forget(*expired));
  dropped_.incidents_for_age += expired->size();

  const auto must_shrink = expired->empty() ? is_too_large() : false;
  FABRICSCOPE_TRY(must_shrink);
  if (*must_shrink) {
    const auto oldest = store_.oldest(Time::max(), kMostDroppedForSize);
    FABRICSCOPE_TRY(oldest);
    FABRICSCOPE_TRY(forget(*oldest));
    dropped_.incidents_for_size += oldest->size();
  }
  for (size_t at = 0; at < rows_.size(); ++at)
    FABRICSCOPE_TRY(drop_strays(rows_[at], strays_[at], at_hand));
  return {};
}

Result<> Retention::prune_journal() {
  const auto horizon = store_.time_before_watching(settings_.incidents);
  const auto bytes = journal_.bytes();
  FABRICSCOPE_TRY(horizon);
  FABRICSCOPE_TRY(bytes);
  const auto dropped = *bytes > settings_.recovery_bytes
                           ? journal_.drop_retired(Time::max(), kMostDroppedForSize)
                           : journal_.drop_retired(*horizon, kMostExpired);
  FABRICSCOPE_TRY(dropped);
  dropped_.journal_entries += *dropped;
  return {};
}

}  // namespace fabricscope::archive
