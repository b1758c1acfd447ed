#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/counters/port_account.h"
#include "agent/counters/survey_outbox.h"
#include "common/base/result.h"

namespace fabricscope::agent {

// The accounts of one source, a switch or a NIC: readings in, news for the collector out. It has no
// clock and does no reading.
class Ledger {
 public:
  struct News {
    wire::CounterReport report;
    bool urgent = false;
  };

  // Bytes of surveys that an agent sends in a second. They are urgent news, so no report holds
  // more than two seconds' worth.
  static constexpr size_t kSurveyRoom = 128 << 10;

  // As in a CounterReport.
  Ledger(std::string switch_name, std::string source)
      : switch_name_(std::move(switch_name)), source_(std::move(source)) {}

  // Nothing while all is quiet. Surveys beyond `survey_room` bytes wait for `more_surveys`.
  std::optional<News> add(Time now, Result<Reading> reading, size_t survey_room = kSurveyRoom);
  std::optional<News> more_surveys(Time now, size_t survey_room = kSurveyRoom);

  const std::string& switch_name() const { return switch_name_; }
  const std::string& name() const { return switch_name_.empty() ? source_ : switch_name_; }
  const std::map<std::string, PortAccount>& ports() const { return ports_; }
  // Of the last attempt.
  const std::string& problem() const { return problem_; }
  bool failed() const { return failed_; }
  // The last success.
  std::optional<Time> read_at() const { return read_at_; }
  // Failed readings, and files or values that others lacked.
  uint64_t errors() const { return errors_; }

 private:
  bool take(Time now, Reading reading, wire::CounterReport& report);
  void sign(wire::CounterReport& report) const;

  std::string switch_name_;
  std::string source_;
  std::map<std::string, PortAccount> ports_;
  SurveyOutbox surveys_;
  std::optional<Time> read_at_;
  std::optional<Duration> uptime_;
  std::string problem_;
  bool failed_ = false;
  uint64_t errors_ = 0;
};

}  // namespace fabricscope::agent
