#pragma once

#include <vector>

#include "tests/support/cluster.h"

namespace fabricscope::testing {

// What a cluster's log has gained since this was made.
class LogReader {
 public:
  explicit LogReader(const Cluster& cluster) : log_(cluster.log()), first_(log_.records_size()) {}

  std::vector<wire::Report> reports(const std::string& agent = "") const {
    std::vector<wire::Report> found;
    each([&](const wire::Record& record) {
      const wire::Report& report = record.report().report();
      if (record.has_report() && (agent.empty() || report.agent() == agent))
        found.push_back(report);
    });
    return found;
  }

  std::vector<wire::PathRecord> paths() const {
    std::vector<wire::PathRecord> found;
    each([&](const wire::Record& record) {
      if (record.has_path()) found.push_back(record.path());
    });
    return found;
  }

  size_t plans() const {
    return count([](const wire::Record& record) { return record.has_plan(); });
  }
  size_t sprayed_ticks() const {
    return count([](const wire::Record& record) { return record.tick().sprayed(); });
  }

 private:
  template <class Visit>
  void each(Visit visit) const {
    std::for_each(log_.records().begin() + first_, log_.records().end(), visit);
  }
  template <class Predicate>
  size_t count(Predicate predicate) const {
    return std::count_if(log_.records().begin() + first_, log_.records().end(), predicate);
  }

  const wire::LogBatch& log_;
  int first_;
};

}  // namespace fabricscope::testing
