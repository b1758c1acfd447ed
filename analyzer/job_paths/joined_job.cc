#include "analyzer/job_paths/joined_job.h"

#include <algorithm>

#include "analyzer/job_paths/error_paths.h"

namespace fabricscope::analyzer {
namespace {

// Two routine reports and some grace.
constexpr Duration kProbesKnownWithin = 25s;
constexpr size_t kLinksCounted = 64;
constexpr size_t kLinksCountedClosely = 512;
constexpr size_t kWorkOfAConnection = 100;
constexpr size_t kWorkOfANic = 30;
// The first errors tell the most: the later ones follow from them.
constexpr size_t kMostErrorsTraced = 16;
// After this, what is known of an error stands: the probes before it begin to be forgotten.
constexpr Duration kErrorRetracedFor = 70s;
constexpr Duration kErrorRetracedEvery = 3s;

Interval window_of_job(const Evidence& evidence, const LiveJob& job) {
  const Time end = job.has_ended() ? std::min(evidence.now(), from_micros(job.declared.ended_us()))
                                   : evidence.now();
  return {end - Evidence::kViewWindow, end};
}

// Faults in a job's way are weighed as incidents, and those elsewhere are not its own.
ComponentSet known_faults(const FabricState& fabric) {
  ComponentSet faults;
  for (const Obstacle& it : fabric.obstacles) {
    if (it.harm == Harm::kCertain && !it.suspects.empty()) faults.add(it.suspects.front().first);
  }
  return faults;
}

}  // namespace

size_t JoinedJob::place(const Evidence& evidence, const LiveJob& job) {
  changes_ = job.changes;
  nic_changes_ = evidence.nic_changes();
  connections_ = find_connections(evidence, job);
  const auto luck = [](const JobConnection& it) {
    return std::pair((uint64_t{number(it.src)} << 16 | it.port) * 0x9e3779b97f4a7c15, it);
  };
  followed_.resize(std::min(connections_.matched.size(), kMostFollowed));
  std::partial_sort_copy(
      connections_.matched.begin(), connections_.matched.end(), followed_.begin(), followed_.end(),
      [&](const JobConnection& a, const JobConnection& b) { return luck(a) < luck(b); });
  size_t work = 0;
  if (!follow_traces(evidence, work)) lay_out(evidence, work);
  return work + kWorkOfAConnection * (connections_.matched.size() + connections_.unmatched);
}

void JoinedJob::lay_out(const Evidence& evidence, size_t& work) {
  footprint_ = Footprint(evidence.routes(), connections_, traced_, sprayed_);
  work += kWorkOfANic * connections_.nics.size();
}

bool JoinedJob::follow_traces(const Evidence& evidence, size_t& work) {
  work += kWorkOfAConnection * followed_.size();
  // A job may be known before its agents have registered their NICs.
  if (std::exchange(nic_changes_, evidence.nic_changes()) != evidence.nic_changes()) {
    work += connections_.nics.size();
    if (count_on_infiniband(evidence, connections_.nics) != connections_.infiniband)
      changes_.reset();
  }
  TracedConnections traced;
  own_flows_.clear();
  for (const JobConnection& it : followed_) {
    const auto slot = flow_along(evidence.flows(), it);
    if (!slot) continue;
    own_flows_.push_back(*slot);
    const std::array paths{evidence.legs().path(leg_of(*slot, Direction::kForward)),
                           evidence.legs().path(leg_of(*slot, Direction::kReverse))};
    if (!paths[0].empty() && !paths[1].empty()) traced[it] = paths;
  }
  if (traced == traced_ && sprayed_ == evidence.last_tick().sprayed()) return false;
  traced_ = std::move(traced);
  sprayed_ = evidence.last_tick().sprayed();
  lay_out(evidence, work);
  return true;
}

JobSurvey JoinedJob::survey(const Evidence& evidence, const LiveJob& job, const FabricState& fabric,
                            bool closely) const {
  JobSurvey survey{.window = window_of_job(evidence, job),
                   .flows_probed = static_cast<uint32_t>(own_flows_.size())};
  const ComponentSet faults = known_faults(fabric);
  size_t work = kWorkOfANic * connections_.nics.size();
  survey.links = survey_links(
      {evidence, connections_, footprint_, survey.window, fabric.background, faults},
      footprint_.links(evidence.routes(), work), closely ? kLinksCountedClosely : kLinksCounted);
  survey.links.work += work;
  read_hosts(evidence, fabric, survey.window, survey);
  return survey;
}

size_t JoinedJob::review(const Evidence& evidence, const LiveJob& job, const FabricState& fabric,
                         JobSurvey& survey) const {
  const Interval window = window_of_job(evidence, job);
  const ComponentSet faults = known_faults(fabric);
  survey.since = review_links(
      {evidence, connections_, footprint_, window, fabric.background, faults}, survey.links);
  survey.age = window.to - survey.window.to;
  survey.flows_probed = static_cast<uint32_t>(own_flows_.size());
  read_hosts(evidence, fabric, window, survey);
  return survey.since->work + kWorkOfANic * (connections_.nics.size() + 1);
}

void JoinedJob::read_hosts(const Evidence& evidence, const FabricState& fabric, Interval window,
                           JobSurvey& survey) const {
  survey.signs = read_nic_signs(evidence, connections_.nics, window, fabric.paused);
  survey.unheard.clear();
  for (const DeviceId host : connections_.hosts) {
    const AgentHistory* agent = evidence.agent_on(host);
    if (agent == nullptr || agent->stopped ||
        evidence.flows().probes_of(host).settled_until < window.to - kProbesKnownWithin)
      survey.unheard.push_back(evidence.topology().device(host).name);
  }
}

bool JoinedJob::trace_errors(const Evidence& evidence, const LiveJob& job,
                             const FabricState& fabric) {
  if (job.errors.empty() && errors_.empty()) return false;
  std::vector<const LiveJob::Error*> chosen;
  for (const bool timeouts : {true, false}) {
    for (const LiveJob::Error& it : job.errors) {
      if (is_a_timeout(it) == timeouts && chosen.size() < kMostErrorsTraced) chosen.push_back(&it);
    }
  }
  const bool again = evidence.now() - errors_traced_at_ >= kErrorRetracedEvery;
  if (again) errors_traced_at_ = evidence.now();
  // Where the list has shifted, a place is no longer that of the same error.
  bool changed = errors_.size() != chosen.size();
  bool shifted = false;
  errors_.resize(chosen.size());
  error_times_.resize(chosen.size());
  for (size_t at = 0; at < chosen.size(); ++at) {
    const LiveJob::Error& error = *chosen[at];
    shifted |= std::exchange(error_times_[at], error.at) != error.at ||
               errors_[at].status() != error.error.status;
    if (!shifted && !(again && evidence.now() - error.at <= kErrorRetracedFor)) continue;
    api::JobErrorPath traced =
        trace_error(evidence, job, error, connections_, traced_, fabric.obstacles);
    // An incident that has resolved since was on its path all the same.
    if (!shifted && traced.incidents().empty() && !errors_[at].incidents().empty()) continue;
    errors_[at] = std::move(traced);
    changed = true;
  }
  return changed;
}

}  // namespace fabricscope::analyzer
