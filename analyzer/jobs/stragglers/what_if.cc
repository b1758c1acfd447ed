#include "analyzer/jobs/stragglers/what_if.h"

#include <array>
#include <cmath>
#include <map>
#include <tuple>

#include "analyzer/jobs/stragglers/quantile.h"
#include "analyzer/jobs/stragglers/step_replay.h"
#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

class WhatIf {
 public:
  WhatIf(OperationTable table, const WhatIfOptions& options);
  JobFinding explain() const;

 private:
  using Task = StepReplay::Task;
  using Place = std::pair<uint32_t, uint32_t>;  // replica and stage
  using Steps = std::span<const TimedOperation>;
  struct Worker {
    uint32_t rank = 0;
    size_t passes = 0;
    // For each step, the logarithm of its pace over its peers'.
    std::vector<double> lags;
    size_t slow_steps = 0;  // whether or not its replica's other stages were slow too
  };

  void survey(const std::vector<TimedOperation>& operations);
  void compare_paces(Steps step);
  void find_ideals();
  double replay(const StepReplay::Durations& seconds) const;
  double ideal(const Task& task) const { return ideal_[static_cast<size_t>(task.type)]; }
  std::map<Place, double> slow_workers() const;
  bool blame_ranks(JobFinding& finding) const;
  bool blame_links(JobFinding& finding) const;
  void blame_work(JobFinding& finding) const;

  WhatIfOptions options_;
  size_t unread_rows_;
  std::map<Place, Worker> workers_;
  uint32_t last_replica_ = 0;
  uint32_t last_stage_ = 0;
  // No rank is known to be absent. A wait for one that is would pass for a transfer.
  bool whole_ = true;
  std::vector<StepReplay> steps_;
  size_t circular_steps_ = 0;
  std::array<double, kOperationTypes> ideal_{};
  double measured_s_ = 0;
  double ideal_s_ = 0;
};

WhatIf::WhatIf(OperationTable table, const WhatIfOptions& options)
    : options_(options), unread_rows_(table.unread_rows) {
  std::vector<TimedOperation>& operations = table.operations;
  const auto key = [](const TimedOperation& it) {
    return std::tie(it.step, it.replica, it.stage, it.start_s, it.duration_s, it.type, it.sequence);
  };
  std::sort(operations.begin(), operations.end(),
            [&](auto& a, auto& b) { return key(a) < key(b); });
  operations.erase(std::unique(operations.begin(), operations.end(),
                               [&](auto& a, auto& b) { return key(a) == key(b); }),
                   operations.end());
  survey(operations);
  each_run(
      operations, [](const TimedOperation& it) { return it.step; },
      [&](Steps step) {
        StepReplay replay(step, last_stage_);
        if (!replay.valid()) {
          ++circular_steps_;
          return;
        }
        steps_.push_back(std::move(replay));
        compare_paces(step);
      });
  find_ideals();
  measured_s_ = replay([](const Task& task) { return task.seconds; });
  ideal_s_ = replay([&](const Task& task) { return ideal(task); });
}

void WhatIf::survey(const std::vector<TimedOperation>& operations) {
  bool interleaved = false;
  uint64_t stages_sent_to = 0;
  for (const TimedOperation& it : operations) {
    Worker& worker = workers_[place_of(it)];
    worker.rank = it.rank;
    worker.passes += is_pass(it.type) ? 1 : 0;
    last_replica_ = std::max(last_replica_, it.replica);
    last_stage_ = std::max(last_stage_, it.stage);
    interleaved = interleaved || (is_pass(it.type) && it.chunk > 0);
    if (it.type == OperationType::kForwardSend)
      stages_sent_to = std::max(stages_sent_to, uint64_t{it.stage} + 1);
  }
  const double replicas = last_replica_ + 1.0;
  whole_ = static_cast<double>(workers_.size()) == replicas * (last_stage_ + 1.0) &&
           (interleaved || stages_sent_to <= last_stage_);
  if (!whole_ || last_stage_ == 0 || last_replica_ == 0) return;
  // Where replicas are numbered within stages, a gap before the next stage is replicas left out.
  const double first = workers_.at({0, 0}).rank;
  whole_ = workers_.at({0, 1}).rank - first <= replicas * (workers_.at({1, 0}).rank - first);
}

// Long sequences slow every stage of their replica and a heavy stage is slow in every replica, so a
// rank is compared both ways. Medians keep a pause out of it.
void WhatIf::compare_paces(Steps step) {
  std::map<Place, double> paces;
  std::map<uint32_t, std::vector<double>> of_stage;
  size_t present = 0;
  each_run(step, place_of, [&](Steps operations) {
    std::array<std::vector<double>, 2> passes;
    for (const TimedOperation& it : operations) {
      if (is_pass(it.type)) passes[static_cast<size_t>(it.type)].push_back(it.duration_s);
    }
    const double forward = median_of(passes[0]);
    const double backward = median_of(passes[1]);
    if (forward <= 0 || backward <= 0) return;
    ++present;
    const double pace = paces[place_of(operations[0])] = std::log(forward + backward);
    of_stage[operations[0].stage].push_back(pace);
  });
  whole_ = whole_ && present == workers_.size();
  for (auto& [stage, sorted] : of_stage) std::sort(sorted.begin(), sorted.end());
  std::erase_if(paces, [&](const auto& it) { return of_stage[it.first.second].size() < 2; });
  std::map<uint32_t, std::vector<double>> of_replica;
  for (auto& [place, pace] : paces) {
    pace -= median_without(of_stage[place.second], pace);
    of_replica[place.first].push_back(pace);
  }
  for (auto& [replica, sorted] : of_replica) std::sort(sorted.begin(), sorted.end());
  for (const auto& [place, lag] : paces) {
    const std::vector<double>& stages = of_replica[place.first];
    const double shared = stages.size() > 1 ? std::max(0.0, median_without(stages, lag)) : 0;
    workers_[place].lags.push_back(lag - shared);
    workers_[place].slow_steps += lag > std::log(options_.slow_rank) ? 1 : 0;
  }
}

// As in the study: work can be shared out but not shed, whereas a slow transfer need not have been.
void WhatIf::find_ideals() {
  std::array<std::vector<double>, kOperationTypes> seconds;
  for (const StepReplay& step : steps_) {
    for (const Task& task : step.tasks())
      seconds[static_cast<size_t>(task.type)].push_back(task.seconds);
  }
  for (size_t type = 0; type < kOperationTypes; ++type) {
    const bool transfer = is_transfer(static_cast<OperationType>(type));
    ideal_[type] =
        transfer ? quantile_of(seconds[type], whole_ ? 0.5 : 0.1) : mean_of(seconds[type]);
  }
}

double WhatIf::replay(const StepReplay::Durations& seconds) const {
  const StepReplay::Durations trusted = [&](const Task& task) {
    return is_transfer(task.type) ? ideal(task) : seconds(task);
  };
  double sum = 0;
  for (const StepReplay& step : steps_) sum += step.run(whole_ ? seconds : trusted);
  return sum / static_cast<double>(std::max<size_t>(steps_.size(), 1));
}

// With how many times longer than their peers they take.
std::map<WhatIf::Place, double> WhatIf::slow_workers() const {
  // So many passes, checked against other stages, stand in for steps.
  constexpr size_t kEnoughPasses = 24;
  std::vector<double> changes;
  std::vector<double> all;
  for (const auto& [place, worker] : workers_) {
    all.insert(all.end(), worker.lags.begin(), worker.lags.end());
    for (size_t i = 1; i < worker.lags.size(); ++i)
      changes.push_back(std::abs(worker.lags[i] - worker.lags[i - 1]));
  }
  // The mean difference of two normal values is 1.128 standard deviations.
  const double noise = changes.empty() ? spread_of(all) : mean_of(changes) / 1.128;
  const auto slow = [&](double lag) { return lag > std::log(options_.slow_rank); };
  const auto significant = [&](const std::vector<double>& lags) {
    return median_of(lags) * std::sqrt(lags.size()) > options_.significance * noise &&
           slow(median_of(lags));
  };
  std::map<Place, double> found;
  for (const auto& [place, worker] : workers_) {
    const std::vector<double>& lags = worker.lags;
    const std::vector<double> tail(std::find_if_not(lags.rbegin(), lags.rend(), slow).base(),
                                   lags.end());
    const bool enough = lags.size() >= options_.lasting_steps ||
                        (last_stage_ > 0 && worker.passes >= kEnoughPasses);
    if (enough && significant(lags)) {
      found[place] = std::exp(median_of(lags));
    } else if (tail.size() >= options_.lasting_steps && significant(tail)) {
      found[place] = std::exp(median_of(tail));
    }
  }
  return found;
}

bool WhatIf::blame_ranks(JobFinding& finding) const {
  constexpr size_t kMostReplays = 64;
  const std::map<Place, double> slow = slow_workers();
  if (slow.empty()) return false;
  const auto mend_all_but = [&](const Place* spared) {
    return replay([&](const Task& task) {
      const auto it = is_pass(task.type) ? slow.find({task.replica, task.stage}) : slow.end();
      return it == slow.end() || &it->first == spared ? task.seconds : task.seconds / it->second;
    });
  };
  const double mended_s = mend_all_but(nullptr);
  std::multimap<double, const Place*, std::greater<>> slowest;
  for (const auto& [place, factor] : slow) slowest.emplace(factor, &place);
  std::vector<uint32_t> ranks;
  size_t replays = 0;
  for (const auto& [factor, place] : slowest) {
    if (++replays > kMostReplays) break;
    const Worker& worker = workers_.at(*place);
    const std::string reason = fmt::format(
        "computes {:.2f} times as long as stage {} of the other replicas", factor, place->second);
    if (mend_all_but(place) < options_.worth_mending * mended_s) {
      finding.evidence.push_back(
          fmt::format("Rank {} {}, which costs little.", worker.rank, reason));
      continue;
    }
    finding.culprits.push_back({worker.rank, "", reason});
    ranks.push_back(worker.rank);
  }
  if (ranks.empty()) return false;
  finding.verdict = Verdict::kStraggler;
  finding.summary = fmt::format("The job waits for the slow computation of {}.", ranks_text(ranks));
  finding.evidence.push_back(
      fmt::format("The time is lost in computation, not in transfers: at the pace of the peers a "
                  "step would take {:.3g} s.",
                  mended_s));
  finding.advice =
      "Check the GPUs' clocks, temperature and other users on that host, and drain it "
      "if they stay slow. A recorded rank stands for its tensor-parallel group: check all of it.";
  return true;
}

bool WhatIf::blame_links(JobFinding& finding) const {
  using Link = std::tuple<OperationType, uint32_t, uint32_t>;  // with its stage and rank
  // The other collectives are small, or include computation.
  const auto bulk = [](const Task& task) {
    return is_transfer(task.type) && task.type <= OperationType::kGradientReduce;
  };
  std::map<Link, std::vector<double>> links;  // the time in each step
  for (const StepReplay& step : steps_) {
    std::map<Link, std::vector<double>> seconds;
    for (const Task& task : step.tasks()) {
      if (bulk(task)) seconds[{task.type, task.stage, task.rank}].push_back(task.seconds);
    }
    for (const auto& [link, each] : seconds) links[link].push_back(mean_of(each));
  }
  std::array<std::vector<double>, kOperationTypes> like;
  for (const auto& [link, seconds] : links)
    like[static_cast<size_t>(std::get<0>(link))].push_back(quantile_of(seconds, 0.25));
  std::array<double, kOperationTypes> usual{};
  std::transform(like.begin(), like.end(), usual.begin(), median_of);
  std::map<Link, double> slow;  // with the share of its time that is usual
  std::vector<std::string> names;
  for (const auto& [link, seconds] : links) {
    const auto [type, stage, rank] = link;
    const auto recent = static_cast<long>(std::min(seconds.size(), options_.lasting_steps));
    const double lasting_s =
        std::max(median_of(seconds), *std::min_element(seconds.end() - recent, seconds.end()));
    const double usual_s = usual[static_cast<size_t>(type)];
    if (seconds.size() < 3 || usual_s <= 0 || lasting_s <= options_.slow_transfer * usual_s)
      continue;
    slow[link] = usual_s / lasting_s;
    const std::string owner = type < OperationType::kParameterGather
                                  ? fmt::format("rank {}", rank)
                                  : fmt::format("stage {}", stage);
    names.push_back(fmt::format("{} of {} ({:.3g} s against {:.3g} s)", name_of(type), owner,
                                lasting_s, usual_s));
  }
  if (slow.empty()) return false;
  const double mended_s = replay([&](const Task& task) {
    const auto it = slow.find({task.type, task.stage, task.rank});
    if (it == slow.end()) return task.seconds;
    return std::max(task.seconds * it->second,
                    std::min(task.seconds, usual[static_cast<size_t>(task.type)]));
  });
  if (measured_s_ < options_.worth_mending * mended_s) return false;
  finding.verdict = Verdict::kSlowNetwork;
  finding.slowdown = measured_s_ / std::min(mended_s, ideal_s_);
  finding.summary =
      fmt::format("Transfers are slow even for the rank that comes last: {}.", list_of(names, 3));
  finding.evidence.push_back(
      fmt::format("With those at the usual speed a step would take {:.3g} s.", mended_s));
  finding.advice =
      "Check the NICs and the paths between those ranks before draining anything. The "
      "table has no sizes, so check too that they are not sending more than the rest.";
  return true;
}

void WhatIf::blame_work(JobFinding& finding) const {
  std::map<std::pair<OperationType, uint32_t>, std::vector<double>> seconds;
  for (const StepReplay& step : steps_) {
    for (const Task& task : step.tasks()) {
      if (is_pass(task.type))
        seconds[{task.type, task.stage}].push_back(task.seconds - task.pause_s);
    }
  }
  std::map<std::pair<OperationType, uint32_t>, double> means;
  std::map<uint32_t, double> loads;
  for (const auto& [key, each] : seconds) loads[key.second] += means[key] = mean_of(each);
  const auto unpaused = [](const Task& task) { return task.seconds - task.pause_s; };
  const double unpaused_s = replay(unpaused);
  const double steady_s = replay([&](const Task& task) {
    return is_pass(task.type) ? means.at({task.type, task.stage}) : unpaused(task);
  });
  const double even_s =
      replay([&](const Task& task) { return is_pass(task.type) ? ideal(task) : unpaused(task); });
  const double pauses = measured_s_ - unpaused_s;
  const double moving = unpaused_s - steady_s;
  const double stages = steady_s - even_s;
  const double rest = even_s - ideal_s_;
  finding.evidence.push_back(fmt::format(
      "Of each step, {:.3g} s go to unequal stages, {:.3g} s to work that varies between "
      "microbatches and {:.3g} s to pauses.",
      std::max(0.0, stages), std::max(0.0, moving), pauses));
  const double most = std::max({pauses, moving, stages});
  const uint32_t heaviest = std::max_element(loads.begin(), loads.end(), [](auto& a, auto& b) {
                              return a.second < b.second;
                            })->first;
  std::vector<uint32_t> always_slow;
  for (const auto& [place, worker] : workers_) {
    if (worker.slow_steps == steps_.size() && steps_.size() > options_.lasting_steps)
      always_slow.push_back(worker.rank);
  }
  finding.verdict = Verdict::kWorkloadImbalance;
  finding.advice = "Do not drain anything. ";
  if (rest > most) {
    finding.verdict = Verdict::kInconclusive;
    finding.summary = "Time is lost outside the passes, but in no place for long.";
  } else if (most == pauses) {
    finding.summary = "Ranks pause in passing, as they do to collect garbage, and the rest wait.";
    finding.advice += "Have all ranks collect garbage at the same step, and check the data loader.";
  } else if (most == moving && !always_slow.empty()) {
    finding.summary =
        fmt::format("Work is uneven, and always falls on {}.", ranks_text(always_slow));
    finding.advice += "Give that replica another's data: if it stays slow, check its hosts.";
  } else if (most == moving) {
    finding.summary =
        "Work is uneven and moves from rank to rank, as it does with sequence lengths.";
    finding.advice += "Balance the sequences between replicas and microbatches.";
  } else if (heaviest != last_stage_ &&
             workers_.begin()->first.first == workers_.rbegin()->first.first) {
    // The last stage has the loss to compute, which is the commonest cause of all.
    finding.verdict = Verdict::kInconclusive;
    finding.summary = fmt::format(
        "Stage {} is slow, but with one replica more work and a slow host look alike.", heaviest);
    finding.advice += "Run that stage on another host, and see whether it stays slow.";
  } else {
    finding.summary =
        fmt::format("Stage {} has more work than the others, in every replica.", heaviest);
    finding.advice += "Move layers from that stage to the others.";
  }
}

JobFinding WhatIf::explain() const {
  JobFinding finding;
  finding.coverage = fmt::format("Operations of {} over {}.", count_of(workers_.size(), "rank"),
                                 count_of(steps_.size(), "step"));
  if (!whole_)
    finding.coverage +=
        " Some ranks are missing, from some steps or all, so transfers are not judged.";
  if (unread_rows_ > 0)
    finding.coverage += fmt::format(" Could not read {}.", count_of(unread_rows_, "row"));
  if (circular_steps_ > 0)
    finding.coverage += fmt::format(" Could not replay {}.", count_of(circular_steps_, "step"));
  finding.summary = "The table holds too little to compare ranks.";
  finding.advice = "Do not drain anything on this evidence. Record every rank for several steps.";
  if (workers_.size() < 2 || ideal_s_ <= 0 || (ideal_[0] <= 0 && ideal_[1] <= 0)) return finding;
  double recorded_s = 0;
  for (const StepReplay& step : steps_)
    recorded_s += step.recorded_s() / static_cast<double>(steps_.size());
  finding.evidence.push_back(
      fmt::format("A step took {:.3g} s. Replayed, it takes {:.3g} s, and {:.3g} s with even work "
                  "and typical transfers.",
                  recorded_s, measured_s_, ideal_s_));
  finding.slowdown = std::max(1.0, measured_s_ / ideal_s_);
  if (blame_ranks(finding) || blame_links(finding)) return finding;
  if (measured_s_ >= options_.slow_job * ideal_s_) {
    blame_work(finding);
  } else if (whole_ && steps_.size() >= 3 &&
             std::abs(measured_s_ / recorded_s - 1) <= options_.replay_error) {
    finding.verdict = Verdict::kHealthy;
    finding.summary = "No rank, link or stage holds the job back by much.";
    finding.advice = "Do not drain anything. What slows every rank alike does not show here.";
  } else {
    finding.slowdown.reset();
    finding.summary = "Nothing in the table is slow, but it does not account for the whole job.";
  }
  return finding;
}

}  // namespace

JobFinding explain_steps(OperationTable table, const WhatIfOptions& options) {
  return WhatIf(std::move(table), options).explain();
}

}  // namespace fabricscope::jobs
