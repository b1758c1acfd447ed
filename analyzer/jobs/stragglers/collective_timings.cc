#include "analyzer/jobs/stragglers/collective_timings.h"

namespace fabricscope::jobs {

void CollectiveTimings::add(const CompletedOperation& operation, Time now) {
  if (operation.duration <= Duration() || operation.group_size < 2) return;
  const uint64_t owner = operation.synchronizing ? operation.group : operation.process;
  const uint64_t key = owner << 32 | operation.type << 1 | (operation.synchronizing ? 1 : 0);
  auto it = series_.find(key);
  if (memberships_ >= options_.most_memberships &&
      (it == series_.end() || !it->second.has(operation.process))) {
    ++refused_;
    return;
  }
  if (it == series_.end()) it = series_.try_emplace(key, operation).first;
  memberships_ -= it->second.members();
  it->second.add(operation, now, options_);
  memberships_ += it->second.members();
}

TimingVerdict CollectiveTimings::verdict(Time now) {
  std::vector<SeriesSummary> summaries;
  for (auto it = series_.begin(); it != series_.end();) {
    CollectiveSeries& series = it->second;
    if (now - series.last_heard() > options_.forget_after) {
      memberships_ -= series.members();
      it = series_.erase(it);
      continue;
    }
    series.settle(now, options_);
    SeriesSummary summary = series.summarize(now, options_);
    if (!summary.members.empty()) summaries.push_back(std::move(summary));
    ++it;
  }
  return judge_timings(summaries, options_);
}

}  // namespace fabricscope::jobs
