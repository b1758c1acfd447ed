#pragma once

#include "analyzer/job_paths/footprint.h"
#include "analyzer/job_paths/network_verdict.h"

namespace fabricscope::analyzer {

// What is the same for every job on one tick.
struct FabricState {
  double background = 0;
  std::vector<Obstacle> obstacles;
  std::map<LinkId, PausedLink> paused;
};

// One job's place in one version of the topology. Work is counted in looks at a port.
class JoinedJob {
 public:
  // The connections that get flows of their own.
  static constexpr size_t kMostFollowed = 256;

  // Whether its hosts and queue pairs are the ones that it was placed by.
  bool is_placed(const LiveJob& job) const { return changes_ == job.changes; }
  // Returns the work that it took.
  size_t place(const Evidence& evidence, const LiveJob& job);
  // Takes up new traces of its connections. Returns whether its footprint has changed.
  bool follow_traces(const Evidence& evidence, size_t& work);
  // One that is not `closely` counts the probes of fewer links.
  JobSurvey survey(const Evidence& evidence, const LiveJob& job, const FabricState& fabric,
                   bool closely) const;
  // Brings all of a survey up to date but its counts of probes. Returns the work that it took.
  size_t review(const Evidence& evidence, const LiveJob& job, const FabricState& fabric,
                JobSurvey& survey) const;
  // Returns whether any has changed.
  bool trace_errors(const Evidence& evidence, const LiveJob& job, const FabricState& fabric);

  const JobConnections& connections() const { return connections_; }
  const Footprint& footprint() const { return footprint_; }
  // In an order that favours no host, and that stays as others come and go.
  const std::vector<JobConnection>& followed() const { return followed_; }
  const std::vector<FlowSlot>& own_flows() const { return own_flows_; }
  const std::vector<api::JobErrorPath>& errors() const { return errors_; }

 private:
  void lay_out(const Evidence& evidence, size_t& work);
  void read_hosts(const Evidence& evidence, const FabricState& fabric, Interval window,
                  JobSurvey& survey) const;

  std::optional<uint64_t> changes_;
  uint64_t nic_changes_ = 0;
  JobConnections connections_;
  std::vector<JobConnection> followed_;
  TracedConnections traced_;
  std::vector<FlowSlot> own_flows_;
  bool sprayed_ = false;
  Footprint footprint_;
  std::vector<api::JobErrorPath> errors_;
  std::vector<Time> error_times_;
  Time errors_traced_at_;
};

}  // namespace fabricscope::analyzer
