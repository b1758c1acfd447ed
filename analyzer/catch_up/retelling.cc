#include "analyzer/catch_up/retelling.h"

#include <fmt/format.h>

#include "analyzer/catch_up/lateness.h"

namespace fabricscope::analyzer {
namespace {

// With no late report for this long while the collector could hear, there are no more.
constexpr Duration kCeasedAfter = 1min;
// Beyond the period, for a fault's end to be seen.
constexpr Duration kAftermath = 5min;
// Agents report every 10 s, so none was running in a longer gap, and it needs no ticks.
constexpr Duration kLongestTickedGap = 30s;

}  // namespace

bool Retelling::Absentee::was_away(Time time) const {
  return std::ranges::any_of(away, [&](const Interval& it) { return it.contains(time); });
}

std::optional<std::string> Retelling::wanted() const {
  if (is_at_head_ || position_ < batch_.records_size()) return std::nullopt;
  return cursor_ == 0 ? fmt::format("since={}", to_micros(std::max(period_.from, Time())))
                      : fmt::format("after={}", cursor_);
}

Result<> Retelling::take(wire::LogBatch batch) {
  if (count_ == 0 && cursor_ == 0 && is_gathering_) log_id_ = batch.log_id();
  if (batch.log_id() != log_id_) return fail("the collector's log was replaced while it was read");
  is_at_head_ = batch.records().empty() || batch.records().rbegin()->cursor() >= batch.head();
  if (is_gathering_) return gather(batch);
  batch_ = std::move(batch);
  position_ = 0;
  return {};
}

Result<> Retelling::gather(wire::LogBatch& batch) {
  std::vector<wire::Record> late;
  for (wire::Record& record : *batch.mutable_records()) {
    const Time at = from_micros(record.at_us());
    if (cursor_ == 0) begins_at_ = at;
    gathered_to_ = cursor_ = record.cursor();
    if (at - std::exchange(last_at_, at) > kLongestTickGap || record.tick().cut_off())
      stirred_at_ = at;
    const auto made = true_time_of(record);
    if (!made || !is_shelved(record)) continue;
    if (record.has_report()) note_late_report(record, *made);
    record.set_at_us(to_micros(*made));
    late.push_back(std::move(record));
  }
  const bool have_ceased = last_at_ - std::max(stirred_at_, period_.to) > kCeasedAfter;
  if (is_at_head_ || (cursor_ >= least_cursor_ && have_ceased)) {
    is_gathering_ = is_at_head_ = false;
    cursor_ = 0;
  }
  return shelf_->add(late);
}

void Retelling::note_late_report(const wire::Record& record, Time made) {
  if (made <= period_.to + kAftermath) stirred_at_ = from_micros(record.at_us());
  const Interval period = period_of(record.report());
  std::vector<Interval>& away = absentees_[record.report().report().agent()].away;
  if (away.empty() || period.from > away.back().to + kLateAfter) away.push_back(period);
  away.back() = away.back().joined(period);
}

bool Retelling::is_shelved(const wire::Record& record) const {
  const auto made = true_time_of(record);
  return made && *made > begins_at_ && record.cursor() <= gathered_to_;
}

Result<const wire::LogBatch*> Retelling::next(const Evidence& evidence) {
  while (ready_.empty()) {
    const auto moved = advance(evidence);
    FABRICSCOPE_TRY(moved);
    if (!*moved) return nullptr;
  }
  if (count_ == 0) {
    told_.set_log_id(log_id_);
    told_.set_head(UINT64_MAX);
    told_.add_records();
  }
  wire::Record& record = *told_.mutable_records(0) = std::move(ready_.front());
  ready_.pop_front();
  record.set_cursor(++count_);
  return &told_;
}

Result<bool> Retelling::advance(const Evidence& evidence) {
  if (position_ == batch_.records_size()) {
    has_ended_ = is_at_head_;
    return false;
  }
  wire::Record& logged = *batch_.mutable_records(position_);
  const auto late = shelf_->earliest();
  FABRICSCOPE_TRY(late);
  if (*late == nullptr || (*late)->at_us() >= logged.at_us()) {
    ++position_;
    cursor_ = logged.cursor();
    if (logged.has_tick()) last_tick_ = logged;
    if (!is_shelved(logged)) tell(evidence, std::move(logged));
    return true;
  }
  if (last_tick_.has_tick() && Duration(logged.at_us() - last_tick_.at_us()) > kLongestTickGap)
    tick_until(from_micros((*late)->at_us()));
  if (!ready_.empty()) return true;
  tell(evidence, std::move(**late));
  shelf_->pop();
  return true;
}

// Nobody's silence counts in them, since an agent may have lost its reports.
void Retelling::tick_until(Time time) {
  Time at = from_micros(last_tick_.at_us()) + 1s;
  for (at = time - at > kLongestTickedGap ? time : at; at <= time; at += 1s) {
    last_tick_.set_at_us(to_micros(at));
    last_tick_.mutable_tick()->set_listening_since_us(to_micros(at));
    ready_.push_back(last_tick_);
  }
}

Retelling::Absentee* Retelling::absentee(const Evidence& evidence, const std::string& name) {
  if (absentees_.empty()) return nullptr;
  auto found = absentees_.find(name);
  // A plan has the topology's name for the host.
  if (const auto known = evidence.agents().find(name);
      found == absentees_.end() && known != evidence.agents().end())
    found = absentees_.find(known->second.registration.agent());
  return found == absentees_.end() ? nullptr : &found->second;
}

void Retelling::tell(const Evidence& evidence, wire::Record record) {
  if (record.has_topology() && record.topology().version() != evidence.topology_version()) {
    for (auto& [name, agent] : absentees_) agent.plans_not_had.clear();
  } else if (record.has_report()) {
    if (Absentee* agent = absentee(evidence, record.report().report().agent()))
      tell_before_report(evidence, record, *agent);
  } else if (record.has_agent()) {
    const Absentee* agent = absentee(evidence, record.agent().registration().agent());
    if (agent != nullptr && agent->registration &&
        from_micros(record.agent().last_heard_us()) < agent->registered_at)
      *record.mutable_agent()->mutable_registration() = *agent->registration;
  } else if (record.has_plan()) {
    Absentee* agent = absentee(evidence, record.plan().agent());
    const auto host = evidence.topology().find_host(record.plan().agent());
    if (agent != nullptr && agent->was_away(from_micros(record.at_us())) && host &&
        !evidence.flows().probes_of(*host).plans.empty())
      return agent->plans_not_had.push_back(std::move(record));
  } else if (record.has_path() && !absentees_.empty()) {
    if (is_outdated(evidence, record.path())) return;
    if (record.path().is_late()) doubts_.on_path(evidence, record, ready_);
  }
  ready_.push_back(std::move(record));
}

void Retelling::tell_before_report(const Evidence& evidence, const wire::Record& record,
                                   Absentee& agent) {
  const wire::Report& report = record.report().report();
  const Time at = from_micros(record.at_us());
  for (auto& plans = agent.plans_not_had;
       !plans.empty() &&
       (plans.front().plan().version() <= report.plan_version() || !agent.was_away(at));
       plans.pop_front()) {
    plans.front().set_at_us(record.at_us());
    ready_.push_back(std::move(plans.front()));
  }
  const auto known = evidence.agents().find(evidence.topology().host_name(report.agent()));
  if (!report.has_registration() || known == evidence.agents().end()) return;
  // Its labels and switches are not in a report.
  wire::Registration& registration = agent.registration.emplace(known->second.registration);
  registration.set_epoch(report.registration().epoch());
  *registration.mutable_nics() = report.registration().nics();
  agent.registered_at = at;
  wire::Record& told = ready_.emplace_back();
  told.set_at_us(record.at_us());
  told.mutable_agent()->set_last_heard_us(record.at_us());
  *told.mutable_agent()->mutable_registration() = registration;
}

}  // namespace fabricscope::analyzer
