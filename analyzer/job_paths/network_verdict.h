#pragma once

#include "analyzer/job_paths/link_survey.h"
#include "analyzer/job_paths/nic_signs.h"
#include "analyzer/job_paths/obstacles.h"
#include "proto/jobs.pb.h"

namespace fabricscope::analyzer {

// How a job fares by its own signals, as far as that bears on the network.
struct JobState {
  JobState(const LiveJob& job, Time now);

  // Something is wrong that the network could have caused.
  bool suffers() const { return slow_transfers || timed_out || stopped; }
  bool operator==(const JobState&) const = default;

  bool slow_transfers;  // between hosts
  bool timed_out;       // one of its connections lately ran out of retries
  bool stopped;         // it hangs or has failed
  bool as_usual;        // its transfers are timed, and as fast as they have been
  bool troubled;        // in any way, a straggler too
};

// All that has been read of a job's part of the fabric at one time.
struct JobSurvey {
  const std::string& loss() const { return since ? since->loss : links.loss; }
  Interval window;
  LinkSurvey links;
  // What has been seen of its links `age` later. The rest is as of then too.
  std::optional<LinkSurvey> since;
  Duration age{};
  NicSigns signs;
  std::vector<std::string> unheard;  // hosts whose probes are not known up to the window's end
  uint32_t flows_probed = 0;
};

struct ObstacleInTheWay {
  const Obstacle* obstacle;
  double chance;
};

// `survey` is null if there is no recent one.
api::JobNetwork judge_network(const JobState& job, const JobConnections& connections,
                              const JobSurvey* survey, std::vector<ObstacleInTheWay> in_the_way,
                              std::span<const api::JobErrorPath> errors);

}  // namespace fabricscope::analyzer
