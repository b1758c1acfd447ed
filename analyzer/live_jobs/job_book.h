#pragma once

#include <map>
#include <memory>

#include "analyzer/live_jobs/live_job.h"
#include "common/fabric/topology.h"
#include "proto/log.pb.h"

namespace fabricscope::analyzer {

// The jobs that are running or have just ended, as the evidence log tells them.
class JobBook {
 public:
  // Errors are written as a job dies, and incidents open a little after they begin.
  static constexpr Duration kKeepEnded = 2min;

  JobBook();
  ~JobBook();

  // Takes the records of jobs and their reports, and judges them at each tick.
  void apply(const wire::Record& record, const Topology& topology);

  const std::map<std::string, LiveJob>& jobs() const { return jobs_; }  // by id
  // An array's task knows itself by a number that is not its id. Any other name is left as it is.
  std::string id_of(const std::string& name) const;
  // What keeps jobs from being followed: failing sources, and signals that belong to no job.
  std::vector<std::string> warnings() const;
  // Until the next tick, calls neither the job healthy nor its transfers usual. An open incident
  // may remember more than the log does. Const, as it changes nothing that is kept of the log.
  void withhold_health(const std::string& id, const std::string& why) const;

 private:
  class Keeper;

  std::map<std::string, LiveJob> jobs_;
  std::unique_ptr<Keeper> keeper_;
};

}  // namespace fabricscope::analyzer
