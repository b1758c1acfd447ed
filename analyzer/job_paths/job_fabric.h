#pragma once

#include <memory>
#include <span>

#include "analyzer/evidence/evidence.h"
#include "analyzer/live_jobs/live_job.h"
#include "proto/analyzer.pb.h"
#include "proto/jobs.pb.h"

namespace fabricscope::analyzer {

// Joins jobs with the fabric: where their traffic goes, which incidents are in its way, and whether
// the network is to blame.
class JobFabric {
 public:
  JobFabric();
  ~JobFabric();

  // Call on each tick, before the detectors, with the faults of the tick before.
  void update(const Evidence& evidence, double background,
              std::span<const stored::Tracked> tracked);
  // In place of `update`, on a tick that was judged before a restart. A job's queue pairs and flows
  // go as it dies, so its place cannot be worked out afterwards.
  void recall(const Evidence& evidence);
  // For evidence that begins again.
  void forget();
  // Adds to `affected_jobs` those that the incident is in the way of now. Any that are there stay.
  void add_affected_jobs(const Evidence& evidence, api::Incident& incident) const;
  // Adds the flows that jobs need to `request`, and returns those to probe hard.
  std::vector<std::vector<FlowSlot>> ask(const Evidence& evidence, wire::ProbeRequest& request);

  // For a job of `evidence.jobs()`, as of the last update. It is cheap: nothing is worked out here.
  // In a large fabric, a job with no trouble may be `unknown` while it waits for its turn.
  const api::JobNetwork& network_of(const LiveJob& job) const;
  // The same without that wait, for the view of one job. It takes time in proportion to its links.
  api::JobNetwork examine(const Evidence& evidence, const LiveJob& job) const;

 private:
  class Joins;

  std::unique_ptr<Joins> joins_;
};

}  // namespace fabricscope::analyzer
