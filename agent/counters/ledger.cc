#include "agent/counters/ledger.h"

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

constexpr size_t kLongestProblem = 500;

}  // namespace

bool Ledger::take(Time now, Reading reading, wire::CounterReport& report) {
  // After a long gap the uptime may be greater than before, and still shorter than the gap.
  const bool restarted = read_at_ && uptime_ && reading.uptime &&
                         *reading.uptime < std::max(*uptime_, (now - *read_at_) / 2);
  read_at_ = now;
  uptime_ = reading.uptime;
  errors_ += reading.errors;
  surveys_.add(now, std::move(reading.surveys));
  bool urgent = false;
  std::map<std::string, PortAccount> present;
  for (PortReading& port : reading.ports) {
    if (present.contains(port.port)) continue;
    ports_.try_emplace(port.port);
    PortAccount& account = present.insert(ports_.extract(port.port)).position->second;
    urgent |= account.add(now, std::move(port), restarted, report);
  }
  ports_ = std::move(present);
  return urgent;
}

std::optional<Ledger::News> Ledger::add(Time now, Result<Reading> reading, size_t survey_room) {
  const std::string problem =
      printable((reading ? reading->problem : reading.error().message).substr(0, kLongestProblem));
  const bool changed = problem != problem_ || failed_ == reading.has_value();
  problem_ = problem;
  failed_ = !reading;
  errors_ += failed_ ? 1 : 0;

  News news;
  news.urgent = (reading && take(now, std::move(*reading), news.report)) || changed;
  surveys_.take(now, survey_room, news.report);
  news.urgent |= !news.report.surveys().empty();
  if (!news.urgent && !failed_ && news.report.ports().empty()) return std::nullopt;
  sign(news.report);
  return news;
}

std::optional<Ledger::News> Ledger::more_surveys(Time now, size_t survey_room) {
  News news;
  surveys_.take(now, survey_room, news.report);
  if (news.report.surveys().empty()) return std::nullopt;
  news.urgent = true;
  sign(news.report);
  return news;
}

void Ledger::sign(wire::CounterReport& report) const {
  report.set_switch_name(switch_name_);
  report.set_source(source_);
  report.set_problem(problem_);
  report.set_failed(failed_);
}

}  // namespace fabricscope::agent
