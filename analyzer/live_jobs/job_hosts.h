#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "proto/log.pb.h"

namespace fabricscope::analyzer {

// Puts a report's times on the collector's clock by their age, so the agent's may be set any way.
class ReportClock {
 public:
  explicit ReportClock(const wire::Record& record);

  Time cut_at() const { return cut_at_; }
  // Never later than the report was cut.
  Time time_of(int64_t agent_us) const;

 private:
  int64_t cut_us_;
  Time cut_at_;
};

// What is known of a host whose agent follows jobs, whichever job runs there.
struct JobHost {
  struct GpuTrouble {
    std::string text;  // a sentence
    Time at;           // when it was last known to hold; 0 for before its agent started
  };

  // Agents send in order, and again only what they have lately sent.
  bool is_news(const wire::JobReport& report);
  void take(const std::string& name, const wire::JobReport& report, const ReportClock& clock);

  Time following_since;          // its agent has missed nothing since then
  Time reported_at;              // of its last job report, as that was cut
  std::vector<int64_t> cuts_us;  // of the latest few, on the agent's clock
  std::vector<std::string> problems;
  std::vector<GpuTrouble> gpu_troubles;
};

using JobHosts = std::map<std::string, JobHost>;

}  // namespace fabricscope::analyzer
