#include "collector/overload.h"

#include <algorithm>

#include "common/counters/vocabulary.h"

namespace fabricscope::collector {
namespace {

bool counts_trouble(const wire::PortPeriod& period) {
  return std::ranges::any_of(period.keys(), [](uint32_t code) {
    const auto key = MetricKey::from_code(code);
    return key && info_of(key->metric()).is_trouble;
  });
}

bool tells_of_trouble(const wire::Report& report) {
  const auto has_lost = [](const wire::FlowTrouble& it) {
    return !it.lost().empty() || !it.retracted().empty();
  };
  // A burst's answers are what the analyzer is waiting for.
  const auto is_awaited = [](const wire::NicReport& it) {
    return it.send_failures() > 0 || it.burst_probes() > 0;
  };
  const auto counts = [](const wire::CounterReport& it) {
    return std::ranges::any_of(it.ports(), counts_trouble);
  };
  const auto has_lost_loops = [](const wire::LoopReport& it) { return !it.lost().empty(); };
  return report.stopping() || report.has_registration() || !report.receipts().empty() ||
         std::ranges::any_of(report.troubles(), has_lost) ||
         std::ranges::any_of(report.loops(), has_lost_loops) ||
         std::ranges::any_of(report.nics(), is_awaited) ||
         std::ranges::any_of(report.counters(), counts);
}

}  // namespace

bool has_trouble(const wire::ReportBatch& batch) {
  return std::ranges::any_of(batch.reports(), tells_of_trouble);
}

void Overload::on_delay(Time now, Duration delay) {
  delays_ = delay < options_.standing_delay ? 0 : delays_ + 1;
  if (delays_ == 1) delayed_since_ = now;
  is_behind_ = delays_ >= options_.fewest_delays && now - delayed_since_ >= options_.stands_for;
}

Overload::Verdict Overload::admit(const std::string& agent, size_t bytes, bool is_trouble) {
  const auto own = pending_by_agent_.find(agent);
  if (own != pending_by_agent_.end() && own->second >= options_.most_pending_bytes_of_one)
    return Verdict::kFlooding;
  if (!is_trouble && is_shedding()) return Verdict::kShed;
  if (pending_ >= options_.most_pending_bytes) return Verdict::kFull;
  pending_ += bytes;
  pending_by_agent_[agent] += bytes;
  return Verdict::kTake;
}

void Overload::on_commit() {
  pending_ = 0;
  pending_by_agent_.clear();
}

}  // namespace fabricscope::collector
