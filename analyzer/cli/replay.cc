#include "analyzer/cli/replay.h"

#include <algorithm>

#include "analyzer/api/status.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

// Agents report every 10 s, so this long without a report means that one is missing.
constexpr Duration kShortestHole = 20s;
// The window of a status, so that the looks leave nothing out.
constexpr Duration kLookInterval = 60s;

double loss_in(const api::Status& status) {
  return static_cast<double>(status.probes_lost()) / status.probes_sent();
}

}  // namespace

Replay::Replay(Time from, Time to) : from_(from), to_(to), reported_until_(from), looked_at_(from) {
  engine_.set_following_up(false);
}

Result<> Replay::take(wire::LogBatch batch) {
  done_ = batch.records().empty() || batch.records().rbegin()->cursor() >= batch.head();
  wire::LogBatch part;
  part.set_log_id(batch.log_id());
  part.set_head(batch.head());
  for (wire::Record& record : *batch.mutable_records()) {
    const Time at = from_micros(record.at_us());
    if (at > to_) {
      done_ = true;
      break;
    }
    if (record.has_report() && at >= from_) {
      ++reports_;
      note_silence_until(at);
    }
    const bool look = record.has_tick() && at - looked_at_ >= kLookInterval;
    *part.add_records() = std::move(record);
    if (!look) continue;
    FABRICSCOPE_TRY(judge(part));
    look_at_loss();
  }
  return judge(part);
}

Result<> Replay::judge(wire::LogBatch& records) {
  if (!engine_.apply(records)) {
    return fail("the collector's log was replaced while it was being read; try again");
  }
  records.clear_records();
  for (api::Incident& incident : engine_.take_resolved()) {
    if (incident.resolved_at().seconds() < to_timestamp(from_).seconds()) continue;
    incidents_.push_back(std::move(incident));
  }
  return {};
}

void Replay::note_silence_until(Time time) {
  if (time - reported_until_ >= kShortestHole) holes_.push_back({reported_until_, time});
  reported_until_ = std::max(reported_until_, time);
}

void Replay::look_at_loss() {
  looked_at_ = engine_.evidence().now();
  api::Status status = analyzer::describe_status(engine_.evidence(), {}, std::nullopt);
  any_probes_ |= status.probes_sent() > 0;
  if (status.verdict() != "unexplained_loss") return;
  if (!lossiest_ || loss_in(status) > loss_in(*lossiest_)) lossiest_ = std::move(status);
}

std::string Replay::describe_holes() const {
  if (holes_.empty()) return "";
  Duration missing{};
  std::vector<std::string> stretches;
  for (const Hole& hole : holes_) {
    missing += hole.to - hole.from;
    stretches.push_back(fmt::format("from {} to {}", format_time(hole.from), format_time(hole.to)));
  }
  return fmt::format(" The store covers only part of that period, {} of {}: it has no report {}.",
                     format_duration(to_ - from_ - missing), format_duration(to_ - from_),
                     list_of(stretches, 3));
}

api::Incidents Replay::conclude() {
  note_silence_until(to_);
  // What was open when the log ended says nothing of a later period.
  if (engine_.evidence().now() + kShortestHole >= from_) {
    look_at_loss();
    for (api::Incident& open : engine_.tracker().open()) incidents_.push_back(std::move(open));
  }
  std::stable_sort(incidents_.begin(), incidents_.end(), [](const auto& a, const auto& b) {
    return a.opened_at().seconds() < b.opened_at().seconds();
  });

  api::Incidents found;
  found.mutable_incidents()->Add(incidents_.begin(), incidents_.end());
  const std::string period = fmt::format("from {} to {}", format_time(from_), format_time(to_));
  if (reports_ == 0 || (!any_probes_ && incidents_.empty())) {
    found.set_verdict("no_evidence");
    found.set_summary(fmt::format(
        "There is no evidence {}: the store holds no {} of that period.{}", period,
        reports_ == 0 ? "report" : "probe results",
        incidents_.empty()
            ? ""
            : fmt::format(" It overlaps {}.", count_of(incidents_.size(), "incident"))));
    return found;
  }
  std::string summary;
  if (!incidents_.empty()) {
    found.set_verdict("incidents");
    summary = fmt::format("{} {}.", count_of(incidents_.size(), "incident"), period);
  } else if (lossiest_) {
    found.set_verdict("unexplained_loss");
    summary = fmt::format("No fault located {}, but {} of probes were lost in the {} s up to {}.",
                          period, format_percent(loss_in(*lossiest_)), lossiest_->window_seconds(),
                          format_time(from_timestamp(lossiest_->evidence_at())));
  } else {
    found.set_verdict("no_fault_found");
    summary = fmt::format("No fault found in {} {}.", count_of(reports_, "report"), period);
  }
  found.set_summary(summary + describe_holes());
  return found;
}

}  // namespace fabricscope::cli
