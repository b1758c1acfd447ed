#pragma once

#include "analyzer/job_paths/joined_job.h"

namespace fabricscope::analyzer {

// The probes that one job asks for: flows on its own paths while it runs, and bursts while it is in
// trouble and the network's part in that is open.
class JobProbes {
 public:
  // What has not shown in this long is not going to. It then rests, unless it had its answer.
  static constexpr Duration kLongestSpell = 30s;
  static constexpr Duration kRest = 2min;

  // Asks for flows along up to `most` of its connections, when that is due.
  void pin(Time now, const JoinedJob& joined, size_t most, wire::ProbeRequest& request);
  // For a troubled job. Returns the flows to probe hard; none when it is not the time.
  std::vector<FlowSlot> burst(const Evidence& evidence, const LiveJob& job, const JoinedJob& joined,
                              const JobSurvey& survey, const api::JobNetwork& network,
                              wire::ProbeRequest& request);
  // Its next trouble is a new question.
  void on_untroubled() { spell_since_.reset(); }
  void on_placed() { pinned_ = 0; }

 private:
  Time pin_again_at_;
  Duration pin_pause_ = 2s;
  size_t pinned_ = 0;
  std::optional<Time> spell_since_;
  bool answered_ = false;
  bool was_slow_ = false;
};

}  // namespace fabricscope::analyzer
