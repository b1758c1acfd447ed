#include "analyzer/jobs/stragglers/timing_verdict.h"

#include <set>
#include <tuple>

#include "analyzer/jobs/stragglers/quantile.h"

namespace fabricscope::jobs {
namespace {

// A job that only waits has no finite slowdown.
double slowdown_from_share(double lost) { return 1 / (1 - std::clamp(lost, 0.0, 0.95)); }

class TimingJudge {
 public:
  TimingJudge(const std::vector<SeriesSummary>& series, const TimingOptions& options);
  TimingVerdict judge();

 private:
  struct Process {
    uint32_t host = 0;
    double busy = 0;  // these are shares of its time, over all its series
    double latest_busy = 0;
    double usual_wait = 0;
    double mean_wait = 0;
    // By group, where it lasts: over the typical member, and over the last that is not late.
    std::map<uint32_t, std::pair<double, double>> lateness;
    // How much less it is in communication than the peers that it is late for.
    double own = 0;
    bool like_for_like = false;  // it is late among ranks that have the same work
  };

  void weigh_lateness(const SeriesSummary& series);
  void find_roots();
  bool on_one_host() const;
  bool roots_share_work() const;
  TimingCause judge_roots();
  void find_slow_transfers();
  TimingCause judge_waiting();
  double latest_slowdown(double lost) const;

  const std::vector<SeriesSummary>& series_;
  const TimingOptions& options_;
  std::unordered_map<uint32_t, Process> processes_;
  bool compared_ = false;
  bool whole_ = true;
  bool exchanges_ = false;  // sends and receives are reported, so waits in a pipeline can be seen
  std::set<uint32_t> roots_;
  double lost_ = 0;  // to the roots
  TimingVerdict verdict_;
};

TimingJudge::TimingJudge(const std::vector<SeriesSummary>& series, const TimingOptions& options)
    : series_(series), options_(options) {
  for (const SeriesSummary& it : series) {
    compared_ = compared_ || it.members.size() > 1;
    exchanges_ = exchanges_ || it.first.point_to_point;
    whole_ = whole_ && (!it.first.synchronizing || it.all_heard);
    for (const SeriesSummary::Member& member : it.members) {
      Process& process = processes_[member.process];
      process.host = member.host;
      process.busy += member.busy_share;
      process.latest_busy += member.latest_busy_share;
      process.usual_wait += it.usual_wait_share;
      process.mean_wait += it.mean_wait_share;
    }
  }
}

// Every rank's step takes equally long. So one that is late only because it waited in another group
// is in communication for as long as its peers, and one that computes slowly is there for less.
void TimingJudge::weigh_lateness(const SeriesSummary& series) {
  constexpr uint64_t kScalarBytes = 1024;
  std::vector<double> busy;
  std::vector<double> latest_busy;
  double next_latest = 0;
  for (const SeriesSummary::Member& member : series.members) {
    if (member.lasting) continue;
    busy.push_back(processes_[member.process].busy);
    latest_busy.push_back(processes_[member.process].latest_busy);
    next_latest = std::max(next_latest, member.late_share);
  }
  const double peers_busy = median_of(std::move(busy));
  const double peers_latest_busy = median_of(std::move(latest_busy));
  // A pipeline's first and last stages share embeddings as a pair, and all stages share scalars.
  const CompletedOperation& first = series.first;
  const bool across_stages = exchanges_ && ((first.group_size == 2 && first.group_hosts != 1) ||
                                            (first.bytes > 0 && first.bytes < kScalarBytes));
  for (const SeriesSummary::Member& member : series.members) {
    if (!member.lasting) continue;
    Process& process = processes_[member.process];
    process.lateness[first.group].first += member.late_share;
    process.lateness[first.group].second += member.late_share - next_latest;
    // One group's reports may lag another's, so the wait that excuses it may only just have shown.
    process.own = std::max(
        process.own, std::min(peers_busy - process.busy, peers_latest_busy - process.latest_busy));
    process.like_for_like = process.like_for_like || !across_stages;
  }
}

void TimingJudge::find_roots() {
  for (const SeriesSummary& series : series_) weigh_lateness(series);
  for (const auto& [id, process] : processes_) {
    double late = 0;
    double gain = 1;
    for (const auto& [group, shares] : process.lateness) {
      late = std::max(late, shares.first);
      if (shares.first >= options_.worth_mending) gain = std::min(gain, shares.second);
    }
    if (late < options_.worth_mending) continue;
    // Under half, since lost records lower the one and not the other, and half may be lost.
    if (process.own < std::max(options_.worth_mending, 0.4 * late)) {
      ++verdict_.held_up;
      continue;
    }
    roots_.insert(id);
    verdict_.late.push_back({id, late});
    lost_ = std::max(lost_, gain);
  }
  std::sort(verdict_.late.begin(), verdict_.late.end(), [](const auto& a, const auto& b) {
    return std::tie(b.share, a.process) < std::tie(a.share, b.process);
  });
}

bool TimingJudge::on_one_host() const {
  const uint32_t host = processes_.at(*roots_.begin()).host;
  return host != 0 && std::all_of(roots_.begin(), roots_.end(),
                                  [&](uint32_t id) { return processes_.at(id).host == host; });
}

// Faults strike few ranks, and do not pick out most of the members of a group of several hosts.
bool TimingJudge::roots_share_work() const {
  // Without a pipeline a host has no work of its own, so one among three may be named.
  const size_t least_crowd = on_one_host() && !exchanges_ ? 2 : 4;
  if (roots_.size() > 1 && roots_.size() * least_crowd >= processes_.size()) return true;
  if (std::none_of(roots_.begin(), roots_.end(),
                   [&](uint32_t id) { return processes_.at(id).like_for_like; }))
    return true;
  return std::any_of(series_.begin(), series_.end(), [&](const SeriesSummary& it) {
    const size_t late =
        std::count_if(it.members.begin(), it.members.end(),
                      [&](const auto& member) { return roots_.contains(member.process); });
    if (it.first.group_hosts == 0) return exchanges_ && late > 1;  // it may span the stages
    return it.first.group_hosts > 1 && late > 1 && late * 2 > it.members.size();
  });
}

// A job that has only just slowed does fewer operations a second than the kept rounds make it seem.
double TimingJudge::latest_slowdown(double lost) const {
  // Rounds cut steps at random, which moves the rate by less.
  constexpr double kChangedPace = 0.9;
  std::vector<double> paces;
  for (const SeriesSummary& it : series_) {
    if (it.members.size() > 1) paces.push_back(it.latest_pace);
  }
  const double pace = median_of(std::move(paces));
  return slowdown_from_share(pace < kChangedPace ? lost * pace : lost);
}

TimingCause TimingJudge::judge_roots() {
  verdict_.slowdown = latest_slowdown(lost_);
  if (roots_share_work()) return TimingCause::kHeavyPart;

  std::set<uint32_t> groups;
  for (const uint32_t id : roots_) groups.insert(processes_[id].lateness.begin()->first);
  if (exchanges_ || groups.size() == 1 || on_one_host()) return TimingCause::kSlowProcess;
  // The other stages of a slow rank's pipeline wait for it unseen, and are then late as it is. It
  // alone is late in its tensor-parallel group too.
  const auto doubtful = [&](const auto& it) { return processes_[it.process].lateness.size() < 2; };
  if (std::all_of(verdict_.late.begin(), verdict_.late.end(), doubtful))
    return TimingCause::kUntraced;
  verdict_.held_up += std::erase_if(verdict_.late, doubtful);
  return TimingCause::kSlowProcess;
}

void TimingJudge::find_slow_transfers() {
  const auto kind = [](const CompletedOperation& it, uint64_t bytes) {
    return std::tuple(it.type, it.group_size, it.group_hosts, bytes);
  };
  std::map<decltype(kind({}, 0)), std::vector<double>> like;
  for (const SeriesSummary& series : series_) {
    for (const auto& transfer : series.transfers)
      like[kind(series.first, transfer.bytes)].push_back(transfer.seconds);
  }
  for (auto& [key, sorted] : like) std::sort(sorted.begin(), sorted.end());
  std::map<uint32_t, TimingVerdict::SlowTransfer> groups;
  for (const SeriesSummary& series : series_) {
    for (const auto& transfer : series.transfers) {
      double usual_s = median_without(like[kind(series.first, transfer.bytes)], transfer.seconds);
      if (transfer.best_past_s > 0) usual_s = std::min(usual_s, transfer.best_past_s);
      verdict_.transfers.push_back(
          {series.first.group, series.first.type, transfer.bytes, transfer.seconds});
      verdict_.transfers_compared |= whole_ && transfer.best_past_s > 0;
      if (transfer.seconds < options_.slow_transfer * usual_s) continue;
      TimingVerdict::SlowTransfer& slow = groups[series.first.group];
      slow.share += (transfer.seconds - usual_s) * transfer.per_second;
      if (transfer.bytes <= slow.operation.bytes) continue;
      slow.operation = series.first;
      slow.operation.bytes = transfer.bytes;
      slow.operation.duration = from_seconds(transfer.seconds);
      slow.usual_s = usual_s;
      slow.processes.clear();
      for (const auto& member : series.members) slow.processes.push_back(member.process);
    }
  }
  for (auto& [group, slow] : groups) {
    if (slow.share >= options_.worth_mending) verdict_.slow_transfers.push_back(std::move(slow));
  }
  std::stable_sort(verdict_.slow_transfers.begin(), verdict_.slow_transfers.end(),
                   [](const auto& a, const auto& b) { return a.share > b.share; });
}

TimingCause TimingJudge::judge_waiting() {
  std::vector<double> usual;
  std::vector<double> mean;
  usual.reserve(processes_.size());
  mean.reserve(processes_.size());
  for (const auto& [id, process] : processes_) {
    usual.push_back(process.usual_wait);
    mean.push_back(process.mean_wait);
  }
  const double lost = median_of(std::move(mean));
  if (lost < options_.slow_job && !whole_) return TimingCause::kUnseenRanks;
  verdict_.slowdown = slowdown_from_share(lost);
  if (lost < options_.slow_job) return TimingCause::kNone;
  return median_of(std::move(usual)) < lost / 2 ? TimingCause::kPauses : TimingCause::kMovingWork;
}

TimingVerdict TimingJudge::judge() {
  if (!compared_) return verdict_;
  find_roots();
  find_slow_transfers();
  if (roots_.empty()) {
    verdict_.cause = verdict_.held_up > 0 ? TimingCause::kUntraced : judge_waiting();
  } else {
    verdict_.cause = judge_roots();
  }
  verdict_.but_for_transfers = {verdict_.cause, verdict_.slowdown};
  if (verdict_.cause != TimingCause::kSlowProcess && !verdict_.slow_transfers.empty()) {
    verdict_.cause = TimingCause::kSlowTransfer;
    verdict_.slowdown = latest_slowdown(verdict_.slow_transfers.front().share);
  }
  return verdict_;
}

}  // namespace

Verdict TimingVerdict::verdict() const {
  if (cause == TimingCause::kSlowProcess) return Verdict::kStraggler;
  if (cause == TimingCause::kSlowTransfer) return Verdict::kSlowNetwork;
  if (cause == TimingCause::kNone) return Verdict::kHealthy;
  return cause < TimingCause::kNone ? Verdict::kInconclusive : Verdict::kWorkloadImbalance;
}

TimingVerdict judge_timings(const std::vector<SeriesSummary>& series,
                            const TimingOptions& options) {
  return TimingJudge(series, options).judge();
}

}  // namespace fabricscope::jobs
