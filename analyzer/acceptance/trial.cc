#include "analyzer/acceptance/trial.h"

#include <algorithm>

#include "analyzer/acceptance/criteria.h"
#include "analyzer/acceptance/stamps.h"
#include "analyzer/evidence/port_table.h"
#include "common/base/text.h"

namespace fabricscope::acceptance {
namespace {

// The analyzer's clock moves by ticks, so it may be this far behind the user's.
constexpr Duration kTick = 1s;
// A run that does not wait settles for evidence that is this near its end.
constexpr Duration kNearTheEnd = 3s;
// Routine probes are reported every 10 s, so a short run needs some from before it.
constexpr Duration kShortestSample = 30s;
constexpr Duration kNotableOutage = 1min;
constexpr Duration kLastReadingWithin = analyzer::PortTable::kStaleAfter;

template <class Counted>
void count_verdict(const std::string& verdict, Counted& counted) {
  if (verdict == kPassed) counted.set_passed(counted.passed() + 1);
  if (verdict == kFailed) counted.set_failed(counted.failed() + 1);
  if (verdict == kUntested) counted.set_untested(counted.untested() + 1);
}

std::string summary_of(const api::Acceptance& result) {
  const std::string cables = fmt::format("{} of {}", count_of(result.cables_size(), "cable"),
                                         count_of(result.hosts_size(), "host"));
  if (result.verdict() == kPassed) return fmt::format("Passed: {}.", cables);
  return fmt::format("{}: {} failed, {} untested and {} passed, among {}.",
                     result.verdict() == kFailed ? "Failed" : "Untested",
                     format_count(result.failed()), format_count(result.untested()),
                     format_count(result.passed()), cables);
}

}  // namespace

Time Trial::counted_until() const {
  Time until = read_at_ - kLastReadingWithin;
  for (const CableRecord& cable : cables_) {
    for (const CableRecord::End& end : cable.ends) {
      if (end.counts.until != Time()) until = std::min(until, end.settled.until);
    }
  }
  return std::max(until, run_.from - kLastReadingWithin);
}

Question Trial::next_question() const {
  Question question{.uplinks = rules_.uplinks};
  if (!has_begun()) return question;
  // An agent may keep its reports through an outage, for as long as the analyzer would take them.
  question.since = std::max(counted_until(), read_at_ - analyzer::PortHistory::kMemory);
  if (probed_until_ < run_.to) question.probes_since = probed_until_;
  if (!rules_.waits_for_readings()) question.probes_until = run_.to;
  return question;
}

void Trial::add(const api::CableReadings& readings) {
  const Time at = from_stamp(readings.at());
  if (!has_begun()) {
    run_ = {at + kTick, at + kTick + rules_.length};
    probed_until_ = std::min(run_.from, run_.to - kShortestSample);
    began_stale_ = readings.has_stale();
  } else if (readings.has_stale() || at <= read_at_) {
    return;
  } else {
    longest_unread_ = std::max(longest_unread_, at - read_at_);
    probed_until_ = std::max(probed_until_, from_stamp(readings.probes_to()));
  }
  read_at_ = at;
  hosts_.insert(readings.hosts().begin(), readings.hosts().end());
  hosts_without_cables_.insert(readings.hosts_without_cables().begin(),
                               readings.hosts_without_cables().end());
  warnings_.insert(readings.warnings().begin(), readings.warnings().end());
  const std::set<std::string> looked_at(readings.incidents().begin(), readings.incidents().end());
  for (const api::CableReading& it : readings.cables()) {
    auto place = places_.find(it.near().port());
    if (place == places_.end()) {
      place = places_.emplace(it.near().port(), cables_.size()).first;
      cables_.emplace_back();
    }
    CableRecord& cable = cables_[place->second];
    if (cable.read_at == at) continue;
    cable.add(run_, readings, looked_at, it);
    // Until then a port's state may be as it was before the run.
    if (cable.state_at >= run_.from + kSettledAfter) keep_failures(rules_, cable);
  }
}

bool Trial::has_reached_the_end() const {
  if (!has_begun() || began_stale_) return false;
  if (rules_.waits_for_readings()) return read_at_ >= run_.to + kSettledAfter;
  return read_at_ >= std::max(run_.from, run_.to - kNearTheEnd);
}

bool Trial::is_over() const {
  if (!has_reached_the_end()) return false;
  if (!rules_.waits_for_readings() || read_at_ >= run_.to + kLastReadingWithin) return true;
  const auto is_awaited = [&](const CableRecord::End& end) {
    return end.counts.until < run_.to && end.counts.until >= run_.to - kLastReadingWithin;
  };
  return probed_until_ >= run_.to &&
         std::none_of(cables_.begin(), cables_.end(), [&](const CableRecord& it) {
           return is_awaited(it.ends[0]) || is_awaited(it.ends[1]);
         });
}

api::CableResult Trial::judge_cable(const CableRecord& cable, Duration due,
                                    const std::string& cut_short) const {
  api::CableResult result;
  result.set_name(cable.state.name());
  result.set_role(cable.state.role());
  result.set_label(cable.state.label());
  result.set_verdict(kPassed);
  const bool is_gone = cable.state_at < std::min(read_at_, run_.to);
  const std::string unfinished = is_gone ? "it has left the topology" : cut_short;
  for (const Criterion criterion : kCriteria) {
    if (rules_.need(criterion) == Need::kIgnored) continue;
    api::CriterionResult& it = *result.add_criteria() = judge(criterion, rules_, run_, due, cable);
    if (began_stale_) {
      it.Clear();
      it.set_name(name_of(criterion));
      it.set_verdict(kUntested);
      it.set_reason("the analyzer has no current evidence");
    } else if (!unfinished.empty() && it.verdict() == kPassed) {
      it.set_verdict(kUntested);
      it.set_reason(fmt::format("{}; until then: {}", unfinished, it.reason()));
    }
    const bool holds_back = it.verdict() == kUntested && rules_.need(criterion) == Need::kRequired;
    if (it.verdict() == kFailed || (holds_back && result.verdict() == kPassed))
      result.set_verdict(it.verdict());
  }
  return result;
}

void Trial::add_warnings(api::Acceptance& result) const {
  if (!rules_.waits_for_readings()) {
    result.add_warnings(
        "This is the short form. It shows how the cables are now, by the last readings and the "
        "last "
        "half minute of probes, and cannot clear them of errors or flaps or show load.");
  }
  if (!hosts_without_cables_.empty()) {
    result.add_warnings(
        fmt::format("The topology has no cable for {}.",
                    list_of({hosts_without_cables_.begin(), hosts_without_cables_.end()})));
  }
  if (rules_.need(Criterion::kSpeed) != Need::kIgnored && !rules_.speed_gbps &&
      std::any_of(cables_.begin(), cables_.end(),
                  [](const CableRecord& it) { return !it.state.has_planned_gbps(); })) {
    result.add_warnings(
        "Where the topology gives no speed, a cable is compared with its like, which may all be "
        "slow. --speed gives one.");
  }
  if (rules_.waits_for_readings() && longest_unread_ >= kNotableOutage) {
    result.add_warnings(fmt::format("The analyzer gave no readings for up to {} at a time.",
                                    format_duration(longest_unread_)));
  }
  result.mutable_warnings()->Add(warnings_.begin(), warnings_.end());

  std::map<std::string, const api::Blame*> others;
  for (const CableRecord& cable : cables_) {
    for (const auto& [id, it] : cable.blames) {
      if (it.kind() != "miscabling" && from_stamp(it.last_seen_at()) >= run_.from) others[id] = &it;
    }
  }
  for (const api::CableResult& cable : result.cables()) {
    for (const api::CriterionResult& it : cable.criteria()) {
      for (const std::string& id : it.incidents()) others.erase(id);
    }
  }
  for (const auto& [id, it] : others)
    result.add_warnings(
        fmt::format("Also in the run: {} ({}, {}).", it->summary(), it->kind(), id));
}

api::Acceptance Trial::judge_all(Duration due, const std::string& cut_short) const {
  api::Acceptance result;
  result.mutable_hosts()->Add(hosts_.begin(), hosts_.end());
  *result.mutable_started_at() = to_timestamp(run_.from);
  result.set_seconds(static_cast<uint32_t>(rules_.length / 1s));
  result.set_complete(is_over());
  std::map<std::string, api::CriterionSummary*> summaries;
  for (const Criterion criterion : kCriteria) {
    api::CriterionSummary& it = *(summaries[name_of(criterion)] = result.add_criteria());
    it.set_name(name_of(criterion));
    it.set_need(name_of(rules_.need(criterion)));
    it.set_limit(rules_.limit(criterion));
  }
  for (const CableRecord& record : cables_) {
    const api::CableResult& cable = *result.add_cables() = judge_cable(record, due, cut_short);
    count_verdict(cable.verdict(), result);
    for (const api::CriterionResult& it : cable.criteria())
      count_verdict(it.verdict(), *summaries.at(it.name()));
  }
  const bool all_passed =
      result.passed() > 0 && result.untested() == 0 && hosts_without_cables_.empty();
  result.set_verdict(result.failed() > 0 ? kFailed : all_passed ? kPassed : kUntested);
  result.set_summary(summary_of(result));

  add_warnings(result);
  return result;
}

api::Acceptance Trial::so_far() const {
  return judge_all(std::clamp(read_at_ - kLastReadingWithin - run_.from, Duration(), rules_.length),
                   "");
}

api::Acceptance Trial::result(const std::string& cause) const {
  if (is_over()) return judge_all(rules_.length, "");
  const Duration done = std::clamp(read_at_ - run_.from, Duration(), rules_.length);
  const std::string how_far =
      done == rules_.length ? "before its last readings" : "after " + format_duration(done);
  api::Acceptance result =
      judge_all(std::max(done - kLastReadingWithin, Duration()), "the run ended " + how_far);
  result.add_warnings(fmt::format("The run ended {}, so nothing can pass. {}", how_far, cause));
  return result;
}

}  // namespace fabricscope::acceptance
