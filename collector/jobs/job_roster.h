#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"
#include "proto/job_signals.pb.h"

namespace fabricscope::api {
class JobDeclaration;
}

namespace fabricscope::collector {

// What a job's `source` may be.
inline constexpr const char* kApiSource = "api";
inline constexpr const char* kSlurmSource = "slurm";
inline constexpr const char* kKubernetesSource = "kubernetes";

// Why a declaration is malformed; nothing when it is sound.
std::optional<std::string> declaration_problem(const api::JobDeclaration& declaration);

struct JobRosterOptions {
  size_t most_jobs = 50'000;
  // Hosts, aliases and flows of all running jobs: eight for each NIC of the largest fabric.
  size_t most_names = 1 << 20;
  // Ends are restated for so long, since one that the store failed to take would be lost for good.
  Duration keep_ended_for = 10min;
  size_t most_ended = 10'000;
  // A pod that has gone may be why the others wait, which PyTorch lets them do for ten minutes.
  Duration keep_gone_pods_for = 11min;
};

// The jobs that are running, as users and schedulers say, and what the log has yet to hear of them.
// It holds names and no ids, so it outlasts a change of topology.
class JobRoster {
 public:
  explicit JobRoster(JobRosterOptions options = {}) : options_(options) {}

  void restore(const wire::Job& job);
  // Begins, replaces or ends a user's job, or gives any job its flows. Requires a declaration with
  // no problem.
  Result<> declare(Time now, const api::JobDeclaration& declaration);
  // Takes all the jobs that a scheduler is running. After a failure those it had go on.
  void follow(Time now, const std::string& source, Result<std::vector<wire::Job>> listed);

  // The jobs that have begun, changed or ended since the last call, in that order of events.
  std::vector<wire::Job> take_changes() { return std::exchange(changes_, {}); }
  // Those that have just ended, and then those that run.
  std::vector<wire::Job> restate(Time now);

  const std::map<std::string, wire::Job>& running() const { return running_; }      // by id
  const std::map<std::string, std::string>& problems() const { return problems_; }  // by source

 private:
  std::set<std::string> newly_taken_hosts(const std::vector<wire::Job>& listed) const;
  void keep_gone_pods(Time now, const wire::Job& known, const std::set<std::string>& taken,
                      wire::Job& listed);
  Result<> set_declared(wire::Job job, const api::JobDeclaration& declaration);
  bool has_room_for(const wire::Job& job) const;
  void set(wire::Job job);
  void end(Time now, const std::string& id);
  void remove(const std::string& id);
  void keep_ended(wire::Job job);

  JobRosterOptions options_;
  std::map<std::string, wire::Job> running_;
  size_t running_names_ = 0;
  // By job, since when each of its hosts and pods that are no longer listed has been gone.
  std::map<std::string, std::map<std::string, Time>> gone_since_;
  std::deque<wire::Job> ended_;  // oldest first
  size_t ended_names_ = 0;
  std::map<std::string, std::string> problems_;
  std::vector<wire::Job> changes_;
};

}  // namespace fabricscope::collector
