#include "analyzer/job_paths/job_fabric.h"

#include <algorithm>
#include <set>

#include <boost/container_hash/hash.hpp>

#include "analyzer/job_paths/job_probes.h"
#include "analyzer/live_jobs/job_book.h"

namespace fabricscope::analyzer {
namespace {

// Work a tick, in looks at a port. What a large job takes
// beyond that is owed, and holds up the next.
constexpr int64_t kWorkToPlace = 2'000'000;
constexpr int64_t kWorkForTroubled = 2'000'000;
constexpr int64_t kWorkForOthers = 1'000'000;
constexpr Duration kSurveyOthersEvery = 5s;
constexpr Duration kSurveyHoldsFor = 60s;
// By then the probes of its last seconds have been reported, and their incidents have opened.
constexpr Duration kSettledAfterEnd = 45s;
constexpr int kMostAffectedJobs = 1000;
constexpr size_t kMostJobsBursting = 4;
constexpr int kMostPinsATick = 2048;
// Half of what a collector keeps, so that there is room for those of troubled jobs.
constexpr size_t kPinsForOthers = 8192;

class WorkAllowance {
 public:
  void renew(int64_t each_tick) { left_ = std::min(left_ + each_tick, each_tick); }
  bool has_any() const { return left_ > 0; }
  void spend(size_t work) { left_ -= static_cast<int64_t>(work); }

 private:
  int64_t left_ = 0;
};

// Generations are counted anew in another log.
using FabricVersion = std::tuple<uint64_t, uint64_t, Time>;
FabricVersion version_of(const Evidence& evidence) {
  return {evidence.generation(), evidence.topology_version(), evidence.topology_since()};
}

// Its queue pairs go as it dies, and that is when their paths are asked for.
bool keeps_its_place(const LiveJob& job, Time now) {
  return job.has_ended() || (!job.errors.empty() && now - job.errors.back().at < kSettledAfterEnd);
}

bool was_running_at(const LiveJob& job, const Obstacle& obstacle) {
  return job.has_ended() ? from_micros(job.declared.ended_us()) > obstacle.opened_at
                         : !job.declared.suspended();
}

const api::JobNetwork& not_yet_placed() {
  static const api::JobNetwork network = [] {
    api::JobNetwork it;
    it.set_verdict("unknown");
    it.set_summary("Its place in the fabric has not been worked out yet.");
    return it;
  }();
  return network;
}

}  // namespace

class JobFabric::Joins {
 public:
  void update(const Evidence& evidence, double background,
              std::span<const stored::Tracked> tracked) {
    if (std::exchange(version_, version_of(evidence)) != version_of(evidence)) start_over();
    take_jobs(evidence);
    if (entries_.empty()) return start_over();
    fabric_.background = background;
    fabric_.paused = pauses_.find(evidence);
    fabric_.obstacles.clear();
    for (const stored::Tracked& it : tracked) {
      if (it.incident().state() == "open" && !is_about_a_job(it.incident()))
        fabric_.obstacles.emplace_back(evidence.topology(), it);
    }
    place_and_survey(evidence);
    std::erase_if(meetings_, [](auto& it) { return !it.second.used; });
    for (auto& [place, meetings] : meetings_) meetings.used = false;
    for (const Obstacle& obstacle : fabric_.obstacles) {
      for (const auto& [entry, chance] : jobs_meeting(evidence, obstacle))
        entry->in_the_way.push_back({&obstacle, chance});
    }
    for (auto& [id, entry] : entries_) judge(evidence, entry);
  }

  void add_affected_jobs(const Evidence& evidence, api::Incident& incident) {
    // Those name their own job, and no other on the same host waits for its ranks.
    if (entries_.empty() || is_about_a_job(incident)) return;
    const auto known = std::find_if(fabric_.obstacles.begin(), fabric_.obstacles.end(),
                                    [&](const Obstacle& it) { return it.id == incident.id(); });
    Obstacle obstacle(evidence.topology(), incident);
    if (known != fabric_.obstacles.end()) obstacle.reach = known->reach;
    std::set<std::string> ids(incident.affected_jobs().begin(), incident.affected_jobs().end());
    for (const auto& [entry, chance] : jobs_meeting(evidence, obstacle)) {
      if (std::ssize(ids) < kMostAffectedJobs) ids.insert(entry->job->id());
    }
    if (std::ssize(ids) != incident.affected_jobs_size())
      incident.mutable_affected_jobs()->Assign(ids.begin(), ids.end());
  }

  std::vector<std::vector<FlowSlot>> ask(const Evidence& evidence, wire::ProbeRequest& request) {
    std::vector<std::vector<FlowSlot>> bursts;
    const auto connected = std::count_if(entries_.begin(), entries_.end(), [](const auto& it) {
      return !it.second.joined.followed().empty();
    });
    const size_t share = kPinsForOthers / static_cast<size_t>(std::max<ptrdiff_t>(connected, 1));
    for (const bool troubled : {true, false}) {
      for (auto& [id, entry] : entries_) {
        const LiveJob& job = *entry.job;
        if (entry.state.troubled != troubled || job.has_ended()) continue;
        if (request.pins_size() < kMostPinsATick) {
          entry.probes.pin(evidence.now(), entry.joined,
                           troubled ? JoinedJob::kMostFollowed : share, request);
        }
        if (!troubled) entry.probes.on_untroubled();
        if (!troubled || !entry.survey || bursts.size() == kMostJobsBursting) continue;
        auto slots =
            entry.probes.burst(evidence, job, entry.joined, *entry.survey, entry.network, request);
        if (!slots.empty()) bursts.push_back(std::move(slots));
      }
    }
    return bursts;
  }

  const api::JobNetwork& network_of(const LiveJob& job) const {
    const auto found = entries_.find(job.id());
    return found == entries_.end() || found->second.network.verdict().empty()
               ? not_yet_placed()
               : found->second.network;
  }

  api::JobNetwork examine(const Evidence& evidence, const LiveJob& job) const {
    const auto found = entries_.find(job.id());
    if (found == entries_.end() || version_ != version_of(evidence)) return network_of(job);
    const Entry& entry = found->second;
    if (entry.serial == 0 || job.has_ended() || (entry.survey && entry.state.troubled))
      return network_of(job);
    const JobSurvey survey = entry.joined.survey(evidence, job, fabric_, true);
    return judge_network(entry.state, entry.joined.connections(), &survey, entry.in_the_way,
                         entry.joined.errors());
  }

 private:
  struct Entry {
    JobState state;
    const LiveJob* job = nullptr;  // good only until the next record
    JoinedJob joined;
    uint64_t serial = 0;  // of its footprint; 0 before it has one
    std::optional<JobSurvey> survey;
    Time surveyed_at;
    std::vector<ObstacleInTheWay> in_the_way;
    size_t judged_obstacles = 0;  // a digest of those that `network` took in
    bool has_news = true;
    api::JobNetwork network;
    JobProbes probes;
  };

  // The jobs that may pass through one component, by the serials of their footprints.
  struct Meetings {
    uint64_t looked_until = 0;
    std::map<uint64_t, double> chances;
    bool used = false;
  };

  static bool is_settled(const Evidence& evidence, const LiveJob& job) {
    return job.has_ended() &&
           evidence.now() - from_micros(job.declared.ended_us()) > kSettledAfterEnd;
  }

  void start_over() {
    entries_.clear();
    by_serial_.clear();
    meetings_.clear();
    pauses_ = PauseFinder(PauseOptions());
  }

  void take_jobs(const Evidence& evidence) {
    for (auto& [id, entry] : entries_) entry.job = nullptr;
    for (const auto& [id, job] : evidence.jobs().jobs()) {
      const JobState state(job, evidence.now());
      auto found = entries_.find(id);
      if (found == entries_.end()) found = entries_.emplace(id, Entry{state}).first;
      Entry& entry = found->second;
      entry.job = &job;
      // What was read before its trouble cannot clear the network of it.
      if (state.troubled && !entry.state.troubled) entry.survey.reset();
      entry.has_news |= std::exchange(entry.state, state) != state;
      entry.in_the_way.clear();
    }
    std::erase_if(entries_, [&](const auto& it) {
      if (it.second.job == nullptr) by_serial_.erase(it.second.serial);
      return it.second.job == nullptr;
    });
  }

  void renumber(Entry& entry) {
    by_serial_.erase(entry.serial);
    entry.serial = ++last_serial_;
    by_serial_[entry.serial] = &entry;
    entry.has_news = true;
  }

  void place_and_survey(const Evidence& evidence) {
    const Time now = evidence.now();
    to_place_.renew(kWorkToPlace);
    for_troubled_.renew(kWorkForTroubled);
    for_others_.renew(kWorkForOthers);
    std::vector<Entry*> due;
    for (auto& [id, entry] : entries_) {
      const LiveJob& job = *entry.job;
      const bool moved =
          !entry.joined.is_placed(job) && (entry.serial == 0 || !keeps_its_place(job, now));
      if (moved && to_place_.has_any()) {
        to_place_.spend(entry.joined.place(evidence, job));
        renumber(entry);
        entry.probes.on_placed();
        entry.survey.reset();
        entry.surveyed_at = {};
      }
      if (entry.serial == 0 || (entry.survey && is_settled(evidence, job))) continue;
      if (entry.survey && now - entry.surveyed_at > kSurveyHoldsFor) {
        entry.survey.reset();
        entry.has_news = true;
      }
      if (entry.state.troubled || now - entry.surveyed_at >= kSurveyOthersEvery)
        due.push_back(&entry);
    }
    std::stable_sort(due.begin(), due.end(), [](const Entry* a, const Entry* b) {
      return a->surveyed_at < b->surveyed_at;
    });
    for (Entry* entry : due) {
      WorkAllowance& allowance = entry->state.troubled ? for_troubled_ : for_others_;
      if (!allowance.has_any()) continue;
      if (!entry->job->has_ended() && entry->joined.follow_traces(evidence)) renumber(*entry);
      entry->survey = entry->joined.survey(evidence, *entry->job, fabric_, entry->state.troubled);
      entry->surveyed_at = now;
      entry->has_news = true;
      allowance.spend(entry->survey->links.work);
    }
  }

  // Each pair of a component and a footprint is worked out once.
  const std::map<uint64_t, double>& chances_at(const Routes& routes, const Component& place) {
    Meetings& meetings = meetings_[place];
    meetings.used = true;
    if (meetings.looked_until == last_serial_) return meetings.chances;
    std::erase_if(meetings.chances, [&](const auto& it) { return !by_serial_.contains(it.first); });
    for (auto it = by_serial_.upper_bound(meetings.looked_until); it != by_serial_.end(); ++it) {
      const double chance = it->second->joined.footprint().chance_of(routes, place);
      if (chance >= kLeastChanceOfMeeting) meetings.chances[it->first] = chance;
    }
    meetings.looked_until = last_serial_;
    return meetings.chances;
  }

  std::vector<std::pair<Entry*, double>> jobs_meeting(const Evidence& evidence,
                                                      const Obstacle& obstacle) {
    std::map<uint64_t, double> chances;
    for (const auto& [place, confidence] : obstacle.suspects) {
      for (const auto& [serial, chance] : chances_at(evidence.routes(), place))
        chances[serial] += confidence * chance;
    }
    for (const Component& place : obstacle.reach) {
      for (const auto& [serial, chance] : chances_at(evidence.routes(), place))
        chances[serial] = std::max(chances[serial], chance);
    }
    std::vector<std::pair<Entry*, double>> met;
    for (const auto& [serial, chance] : chances) {
      const auto entry = by_serial_.find(serial);
      if (chance >= kLeastChanceOfMeeting && entry != by_serial_.end() &&
          was_running_at(*entry->second->job, obstacle))
        met.emplace_back(entry->second, certain_if_nearly(chance));
    }
    return met;
  }

  void judge(const Evidence& evidence, Entry& entry) {
    if (entry.serial == 0) return;
    size_t digest = 0;
    for (const ObstacleInTheWay& it : entry.in_the_way) {
      boost::hash_combine(digest, std::tie(it.obstacle->id, it.obstacle->summary, it.chance));
    }
    entry.has_news |= entry.joined.trace_errors(evidence, *entry.job, fabric_);
    entry.has_news |= std::exchange(entry.judged_obstacles, digest) != digest;
    if (!std::exchange(entry.has_news, false)) return;
    api::JobNetwork network = judge_network(entry.state, entry.joined.connections(),
                                            entry.survey ? &*entry.survey : nullptr,
                                            entry.in_the_way, entry.joined.errors());
    // What was in the way of a job that has ended was so for good.
    if (!entry.job->has_ended() || entry.network.verdict() != "implicated" ||
        network.verdict() == "implicated")
      entry.network = std::move(network);
  }

  FabricVersion version_;
  FabricState fabric_;
  PauseFinder pauses_{PauseOptions()};
  std::map<std::string, Entry> entries_;  // by the job's id
  std::map<uint64_t, Entry*> by_serial_;
  uint64_t last_serial_ = 0;
  std::map<Component, Meetings> meetings_;
  WorkAllowance to_place_;
  WorkAllowance for_troubled_;
  WorkAllowance for_others_;
};

JobFabric::JobFabric() : joins_(std::make_unique<Joins>()) {}
JobFabric::~JobFabric() = default;

void JobFabric::update(const Evidence& evidence, double background,
                       std::span<const stored::Tracked> tracked) {
  joins_->update(evidence, background, tracked);
}

void JobFabric::add_affected_jobs(const Evidence& evidence, api::Incident& incident) const {
  joins_->add_affected_jobs(evidence, incident);
}

std::vector<std::vector<FlowSlot>> JobFabric::ask(const Evidence& evidence,
                                                  wire::ProbeRequest& request) {
  return joins_->ask(evidence, request);
}

const api::JobNetwork& JobFabric::network_of(const LiveJob& job) const {
  return joins_->network_of(job);
}

api::JobNetwork JobFabric::examine(const Evidence& evidence, const LiveJob& job) const {
  return joins_->examine(evidence, job);
}

}  // namespace fabricscope::analyzer
