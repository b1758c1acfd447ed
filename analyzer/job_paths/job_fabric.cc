#include "analyzer/job_paths/job_fabric.h"

#include <algorithm>
#include <set>

#include <boost/container_hash/hash.hpp>

#include "analyzer/job_paths/job_probes.h"
#include "analyzer/live_jobs/job_book.h"

namespace fabricscope::analyzer {
namespace {

// Work a tick, in looks at a port. What a large job takes beyond that is owed, and holds up the
// next.
constexpr int64_t kWorkToPlace = 2'000'000;
constexpr int64_t kWorkToTraceOthers = 200'000;
constexpr int64_t kWorkForTroubled = 2'000'000;
constexpr int64_t kWorkForOthers = 600'000;
constexpr int64_t kWorkToReview = 300'000;
// How often a job with no trouble is looked at, if the work allows, and for how long a look holds.
constexpr Duration kLookEvery = 5s;
constexpr Duration kLookHoldsFor = 60s;
// The same for counting its probes, once they have cleared it.
constexpr Duration kCountClearedEvery = 60s;
constexpr Duration kCountHoldsFor = 15min;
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
  void recall(const Evidence& evidence) {
    if (std::exchange(generation_, evidence.generation()) != evidence.generation()) start_over();
    take_jobs(evidence);
    place(evidence);
    follow_traces(evidence);
  }

  void update(const Evidence& evidence, double background,
              std::span<const stored::Tracked> tracked) {
    recall(evidence);
    if (entries_.empty()) return start_over();
    fabric_.background = background;
    fabric_.paused = pauses_.find(evidence);
    fabric_.obstacles.clear();
    for (const stored::Tracked& it : tracked) {
      if (it.incident().state() == "open" && !is_about_a_job(it.incident()))
        fabric_.obstacles.emplace_back(evidence.topology(), it);
    }
    survey(evidence);
    review(evidence);
    std::erase_if(meetings_, [](auto& it) { return !it.second.used; });
    for (auto& [place, meetings] : meetings_) meetings.used = false;
    for (const Obstacle& obstacle : fabric_.obstacles) {
      const bool stops_jobs = obstacle.harm == Harm::kCertain && !obstacle.only_slows;
      for (const auto& [entry, chance] : jobs_meeting(evidence, obstacle)) {
        // That a job suffers makes it far likelier to be the unlucky one.
        if (chance >= kLeastChanceOfMeeting || (stops_jobs && entry->state.suffers()))
          entry->in_the_way.push_back({&obstacle, chance});
      }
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
      if (chance >= kLeastChanceOfMeeting && std::ssize(ids) < kMostAffectedJobs)
        ids.insert(entry->job->id());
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
    return found == entries_.end() || found->second.is_before(job) ||
                   found->second.network.verdict().empty()
               ? not_yet_placed()
               : found->second.network;
  }

  api::JobNetwork examine(const Evidence& evidence, const LiveJob& job) const {
    const auto found = entries_.find(job.id());
    if (found == entries_.end() || found->second.is_before(job) ||
        generation_ != evidence.generation())
      return network_of(job);
    const Entry& entry = found->second;
    // One that has only been recalled knows of no incident yet.
    if (entry.network.verdict().empty() || job.has_ended() ||
        (entry.survey && entry.state.troubled))
      return network_of(job);
    const JobSurvey survey = entry.joined.survey(evidence, job, fabric_, true);
    return judge_network(entry.state, entry.joined.connections(), &survey, entry.in_the_way,
                         entry.joined.errors());
  }

 private:
  struct Entry {
    // Whether it is of an earlier job with the same id.
    bool is_before(const LiveJob& it) const { return started_us < it.declared.started_us(); }

    JobState state;
    int64_t started_us = 0;
    const LiveJob* job = nullptr;  // good only until the next record
    JoinedJob joined;
    uint64_t serial = 0;  // of its footprint; 0 before it has one
    Time traced_at;
    std::optional<JobSurvey> survey;
    Time surveyed_at;
    Time reviewed_at;  // or surveyed
    std::vector<ObstacleInTheWay> in_the_way;
    size_t judged_obstacles = 0;  // a digest of those that `network` took in
    bool has_news = true;
    api::JobNetwork network;
    bool is_final = false;  // it has ended, and the network was implicated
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
    for (auto& [id, entry] : entries_) {
      Entry fresh{.state = entry.state, .started_us = entry.started_us, .is_final = entry.is_final};
      if (entry.is_final) fresh.network = std::move(entry.network);
      entry = std::move(fresh);
    }
    by_serial_.clear();
    meetings_.clear();
    pauses_ = PauseFinder(PauseOptions());
  }

  void take_jobs(const Evidence& evidence) {
    for (auto& [id, entry] : entries_) entry.job = nullptr;
    for (const auto& [id, job] : evidence.jobs().jobs()) {
      const JobState state(job, evidence.now());
      const int64_t started_us = job.declared.started_us();
      auto found = entries_.find(id);
      if (found == entries_.end()) found = entries_.emplace(id, Entry{state, started_us}).first;
      Entry& entry = found->second;
      if (entry.is_before(job)) {
        by_serial_.erase(entry.serial);
        entry = Entry{state, started_us};
      }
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
    entry.survey.reset();
    entry.surveyed_at = {};
    entry.has_news = true;
  }

  // Those that are due, the lowest `turn` first, so that no job keeps another waiting for good.
  template <class Turn, class IsDue>
  std::vector<Entry*> queue(Turn Entry::*turn, IsDue is_due) {
    std::vector<Entry*> due;
    for (auto& [id, entry] : entries_) {
      if (is_due(entry)) due.push_back(&entry);
    }
    std::stable_sort(due.begin(), due.end(),
                     [&](const Entry* a, const Entry* b) { return a->*turn < b->*turn; });
    return due;
  }

  void place(const Evidence& evidence) {
    to_place_.renew(kWorkToPlace);
    const auto has_moved = [&](const Entry& it) {
      const JobConnections& known = it.joined.connections();
      return !it.joined.is_placed(*it.job) &&
             (it.serial == 0 || !keeps_its_place(*it.job, evidence.now()) ||
              it.job->hosts.size() > known.hosts.size() + known.strangers.size());
    };
    for (Entry* entry : queue(&Entry::serial, has_moved)) {
      if (!to_place_.has_any()) break;
      to_place_.spend(entry->joined.place(evidence, *entry->job));
      entry->traced_at = evidence.now();
      entry->probes.on_placed();
      renumber(*entry);
    }
  }

  void follow_traces(const Evidence& evidence) {
    to_trace_others_.renew(kWorkToTraceOthers);
    const auto is_due = [&](const Entry& it) {
      return it.serial != 0 && !it.job->has_ended() &&
             (it.state.troubled || evidence.now() - it.traced_at >= kLookEvery);
    };
    for (Entry* entry : queue(&Entry::traced_at, is_due)) {
      WorkAllowance& allowance = entry->state.troubled ? to_place_ : to_trace_others_;
      if (!allowance.has_any()) continue;
      size_t work = 0;
      if (entry->joined.follow_traces(evidence, work)) renumber(*entry);
      entry->traced_at = evidence.now();
      allowance.spend(work);
    }
  }

  void survey(const Evidence& evidence) {
    const Time now = evidence.now();
    for_troubled_.renew(kWorkForTroubled);
    for_others_.renew(kWorkForOthers);
    const auto is_due = [&](const Entry& it) {
      const bool stands = it.survey && it.network.verdict() == "cleared" && !it.job->has_ended();
      return it.serial != 0 && !(it.survey && is_settled(evidence, *it.job)) &&
             (it.state.troubled ||
              now - it.surveyed_at >= (stands ? kCountClearedEvery : kLookEvery));
    };
    for (Entry* entry : queue(&Entry::surveyed_at, is_due)) {
      WorkAllowance& allowance = entry->state.troubled ? for_troubled_ : for_others_;
      if (!allowance.has_any()) continue;
      entry->survey = entry->joined.survey(evidence, *entry->job, fabric_, entry->state.troubled);
      entry->surveyed_at = entry->reviewed_at = now;
      entry->has_news = true;
      allowance.spend(entry->survey->links.work);
    }
  }

  // Counting probes is what takes long, and what changes least. The rest is kept fresh meanwhile.
  void review(const Evidence& evidence) {
    const Time now = evidence.now();
    to_review_.renew(kWorkToReview);
    const auto is_due = [&](const Entry& it) {
      return it.survey && !is_settled(evidence, *it.job) && now - it.reviewed_at >= kLookEvery;
    };
    for (Entry* entry : queue(&Entry::reviewed_at, is_due)) {
      if (now - entry->surveyed_at <= kCountHoldsFor && !entry->state.troubled &&
          to_review_.has_any()) {
        to_review_.spend(entry->joined.review(evidence, *entry->job, fabric_, *entry->survey));
        entry->reviewed_at = now;
        entry->has_news = true;
      } else if (now - entry->reviewed_at > kLookHoldsFor) {
        entry->survey.reset();
        entry->has_news = true;
      }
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
      if (chance > 0) meetings.chances[it->first] = chance;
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
      if (entry != by_serial_.end() && was_running_at(*entry->second->job, obstacle))
        met.emplace_back(entry->second, certain_if_nearly(chance));
    }
    return met;
  }

  void judge(const Evidence& evidence, Entry& entry) {
    if (entry.serial == 0) return;
    entry.is_final = entry.job->has_ended() && entry.network.verdict() == "implicated";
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
    if (!entry.is_final || network.verdict() == "implicated") entry.network = std::move(network);
  }

  uint64_t generation_ = 0;
  FabricState fabric_;
  PauseFinder pauses_{PauseOptions()};
  std::map<std::string, Entry> entries_;  // by the job's id
  std::map<uint64_t, Entry*> by_serial_;
  uint64_t last_serial_ = 0;
  std::map<Component, Meetings> meetings_;
  WorkAllowance to_place_;
  WorkAllowance to_trace_others_;
  WorkAllowance to_review_;
  WorkAllowance for_troubled_;
  WorkAllowance for_others_;
};

JobFabric::JobFabric() : joins_(std::make_unique<Joins>()) {}
JobFabric::~JobFabric() = default;

void JobFabric::update(const Evidence& evidence, double background,
                       std::span<const stored::Tracked> tracked) {
  joins_->update(evidence, background, tracked);
}

void JobFabric::recall(const Evidence& evidence) { joins_->recall(evidence); }
void JobFabric::forget() { joins_ = std::make_unique<Joins>(); }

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
