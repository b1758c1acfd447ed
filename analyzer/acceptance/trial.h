#pragma once

#include <map>
#include <set>

#include "analyzer/acceptance/cable_record.h"
#include "analyzer/acceptance/question.h"
#include "analyzer/acceptance/rules.h"

namespace fabricscope::acceptance {

// One run of acceptance: readings in, verdicts out. The analyzer keeps minutes of history and a run
// may take days, so this asks for what is new and adds it up. It has no clock and no socket.
class Trial {
 public:
  explicit Trial(const Rules& rules) : rules_(rules) {}

  const Rules& rules() const { return rules_; }
  Question next_question() const;
  // The answer to that. The first begins the run, which is void if that is stale. A cable may be in
  // it more than once.
  void add(const api::CableReadings& readings);
  // Whether further readings could add nothing.
  bool is_over() const;

  // As if the run ended with the readings that are due by now.
  api::Acceptance so_far() const;
  // If the readings do not reach the end of the run, nothing passes, and the sentence `cause` says
  // why.
  api::Acceptance result(const std::string& cause) const;

 private:
  bool has_begun() const { return read_at_ != Time(); }
  bool has_reached_the_end() const;
  Time counted_until() const;
  api::Acceptance judge_all(Duration due, const std::string& cut_short) const;
  api::CableResult judge_cable(const CableRecord& cable, Duration due,
                               const std::string& cut_short) const;
  void add_warnings(api::Acceptance& result) const;

  Rules rules_;
  Interval run_;
  Time read_at_;
  bool began_stale_ = false;
  Time probed_until_;
  Duration longest_unread_{};
  std::set<std::string> hosts_;
  std::set<std::string> hosts_without_cables_;
  std::set<std::string> warnings_;
  // A cable goes by its near port, which stays when the other plug is moved.
  std::map<std::string, size_t> places_;
  std::vector<CableRecord> cables_;
};

}  // namespace fabricscope::acceptance
