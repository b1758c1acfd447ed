#include "analyzer/live_jobs/job_pace.h"

#include <bit>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "analyzer/jobs/stragglers/quantile.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// Agents report every two seconds, each at a moment of its own.
constexpr Duration kJobReportsWithin = 3s;
// Between bursts of collectives. Rarer ones are checkpoints or evaluations, not steps.
constexpr Duration kLongestGuessedStep = 30s;
constexpr size_t kStepsKept = 9;
// Less than for one collective, as a step's sum dilutes it with those that keep within a host.
constexpr double kSlowStepTransfer = 1.25;
constexpr jobs::TimingOptions kStepOptions{.patience = kJobReportsWithin,
                                           .slow_transfer = kSlowStepTransfer};
constexpr jobs::TimingOptions kCollectiveOptions{.patience = kJobReportsWithin + 1s};
// Within it, the ranks of a job have all begun to count their steps anew.
constexpr Duration kStartOverWithin = 10s;

// Steps that move about as much are compared. Those that do not say are all alike.
uint64_t step_size_class(uint64_t bytes) {
  constexpr int kBitsKept = 4;
  const int dropped = std::max(0, static_cast<int>(std::bit_width(bytes)) - kBitsKept);
  return std::max<uint64_t>(bytes >> dropped << dropped, 1);
}

Duration bounded_micros(uint64_t micros) {
  return Duration(static_cast<int64_t>(std::min<uint64_t>(micros, Duration(24h).count())));
}

// Each one's sequence number and row, oldest first. Steps go by age, as their count may start over.
std::vector<std::pair<uint64_t, int>> timed_rows(const wire::Timings& timings) {
  std::vector<std::pair<uint64_t, int>> rows;
  rows.reserve(timings.sequences_size());
  uint64_t sequence = 0;
  for (int row = 0; row < timings.sequences_size(); ++row)
    rows.emplace_back(sequence += static_cast<uint64_t>(timings.sequences(row)), row);
  if (are_steps(timings) && timings.ages_ms_size() == timings.sequences_size()) {
    std::stable_sort(rows.begin(), rows.end(), [&](const auto& a, const auto& b) {
      return timings.ages_ms(a.second) > timings.ages_ms(b.second);
    });
  }
  return rows;
}

void keep_latest(std::vector<double>& values, double value, size_t most) {
  if (values.size() == most) values.erase(values.begin());
  values.push_back(value);
}

std::string pace_coverage(const JobProcesses& processes, const LiveJob& job, bool by_steps) {
  return fmt::format("{} of {} of at least {}, on {} of {}.", by_steps ? "Steps" : "Collectives",
                     format_count(processes.active().size()), count_of(processes.ranks(), "rank"),
                     format_count(processes.active_hosts()),
                     count_of(std::max(job.hosts.size(), processes.active_hosts()), "host"));
}

}  // namespace

JobPace::JobPace() : steps_(kStepOptions), collectives_(kCollectiveOptions) {}

void JobPace::forget_steps() {
  steps_ = jobs::CollectiveTimings(kStepOptions);
  steps_s_.clear();
  best_step_s_ = 0;
}

// A restart may bring other hosts, other work or another size, so what went before tells nothing.
JobPace::Stepper& JobPace::stepper_of(const wire::Timings& timings, uint32_t process, Time cut_at) {
  if (std::exchange(step_ranks_, timings.ranks()) != timings.ranks() && !steppers_.empty()) {
    forget_steps();
    steppers_.clear();
    step_offset_ = last_step_ + 1;
  }
  Stepper& stepper = steppers_[timings.rank()];
  if (stepper.step && stepper.process != process && cut_at >= stepper.cut_at) forget_steps();
  return stepper;
}

// A count of steps starts over with an epoch, or from a checkpoint. Nothing for a repeated report.
std::optional<uint64_t> JobPace::count_step(Stepper& stepper, uint64_t step, Time cut_at) {
  const bool goes_back = stepper.step && step <= *stepper.step;
  if (goes_back && cut_at <= stepper.cut_at) return std::nullopt;
  if (goes_back && stepper.offset == step_offset_) {
    if (step == *stepper.step) return std::nullopt;
    step_offset_ += *stepper.step + 1 - step;
    started_over_at_ = cut_at;
  }
  if (goes_back || !stepper.step || cut_at - started_over_at_ > kStartOverWithin)
    stepper.offset = step_offset_;
  stepper.step = step;
  return step + stepper.offset;
}

void JobPace::note_step(uint64_t sequence, double seconds) {
  if (sequence <= last_step_) return;
  last_step_ = sequence;
  if (seconds <= 0) return;
  keep_latest(steps_s_, seconds, kStepsKept);
  if (steps_s_.size() <= kStepsKept / 2) return;
  const double step_s = jobs::median_of(steps_s_);
  best_step_s_ = best_step_s_ > 0 ? std::min(best_step_s_, step_s) : step_s;
}

void JobPace::note_collective(const jobs::CompletedOperation& operation, Time end) {
  constexpr Duration kLull = 2s;
  constexpr size_t kPeriodsKept = 5;
  has_collectives_ = true;
  if (!operation.synchronizing) return;
  Bursts& it = bursts_[{operation.group, operation.type}];
  if (operation.sequence <= it.sequence) return;
  it.sequence = operation.sequence;
  if (end - std::exchange(it.last_at, end) < kLull) return;
  const Duration period = end - std::exchange(it.burst_at, end);
  if (period <= kLongestGuessedStep) keep_latest(it.periods_s, to_seconds(period), kPeriodsKept);
}

// A network changes no rank's computation. When most ranks' changes severalfold, as it does for an
// evaluation, the steps before are no measure of those after.
void JobPace::note_work(Stepper& stepper, double compute_s, double step_s, Time end) {
  constexpr size_t kLastingSteps = 3;
  constexpr double kLeastShareOfStep = 0.1;
  if (stepper.compute_s == 0) stepper.compute_s = compute_s;
  const double change_s = std::abs(compute_s - stepper.compute_s);
  const bool is_unlike =
      change_s > std::min(compute_s, stepper.compute_s) && change_s > kLeastShareOfStep * step_s;
  stepper.unlike = is_unlike ? stepper.unlike + 1 : 0;
  if (stepper.unlike < kLastingSteps) return;
  stepper.unlike = 0;
  stepper.compute_s = compute_s;
  if (end - std::exchange(other_work_at_, end) > kJobReportsWithin) on_other_work_ = 0;
  if (2 * ++on_other_work_ <= step_ranks_) return;
  on_other_work_ = 0;
  forget_steps();
}

void JobPace::add_step(Stepper& stepper, jobs::CompletedOperation operation, double seconds,
                       Time end) {
  if (operation.duration <= Duration()) {
    stepper.silent_s += seconds;
    if (!steps_communicate_) note_step(operation.sequence, seconds);
    return;
  }
  if (!std::exchange(steps_communicate_, true)) forget_steps();
  seconds += std::exchange(stepper.silent_s, 0);
  note_work(stepper, std::max(0.0, seconds - to_seconds(operation.duration)), seconds, end);
  note_step(operation.sequence, seconds);
  operation.bytes = step_size_class(operation.bytes);
  steps_.add(operation, end);
}

void JobPace::add_collective(const jobs::CompletedOperation& operation, bool is_first, Time end) {
  // New processes count from 0 again, and their group may have the name of an old one.
  const auto known = is_first ? bursts_.find({operation.group, operation.type}) : bursts_.end();
  if (known != bursts_.end() && operation.sequence < known->second.sequence &&
      end - known->second.last_at > kJobReportsWithin) {
    collectives_ = jobs::CollectiveTimings(kCollectiveOptions);
    bursts_.clear();
  }
  note_collective(operation, end);
  collectives_.add(operation, end);
}

void JobPace::note_end(Time end) {
  const bool was_in_trouble = std::max(straggling_.first, slow_transfers_.first) > last_end_;
  if (was_in_trouble && end - last_end_ > 3 * round_ + kJobReportsWithin) resumed_at_ = end;
  last_end_ = std::max(last_end_, end);
}

void JobPace::add(JobProcesses& processes, uint32_t process, const wire::Timings& timings,
                  Time cut_at, Time watched_since, std::vector<Time>& ends) {
  JobProcess::Place& place = processes.place_of(process, timings);
  Stepper* stepper = are_steps(timings) ? &stepper_of(timings, place.member, cut_at) : nullptr;
  jobs::CompletedOperation operation{.process = stepper != nullptr ? timings.rank() : place.member,
                                     .host = processes[process].host,
                                     .group = place.group,
                                     .type = place.type,
                                     .synchronizing = place.synchronizing,
                                     .group_size = timings.ranks(),
                                     .group_hosts = timings.hosts(),
                                     .point_to_point = timings.point_to_point(),
                                     .unthinned = timings.thinned() == 0};
  uint64_t skipped = 0;
  uint64_t most_skipped = 0;
  for (const auto& [own, row] : timed_rows(timings)) {
    const auto cell = [i = row](const auto& column) { return i < column.size() ? column[i] : 0; };
    const auto sequence = stepper != nullptr ? count_step(*stepper, own, cut_at) : own;
    if (!sequence || (place.sequence && *sequence <= *place.sequence)) continue;
    const Time end = ends.emplace_back(cut_at - std::chrono::milliseconds(cell(timings.ages_ms())));
    const bool is_first = !place.sequence;
    if (is_first) std::tie(place.first_sequence, place.first_at) = std::pair(*sequence, end);
    const uint64_t gap = *sequence - place.sequence.value_or(*sequence - 1) - 1;
    skipped += gap;
    most_skipped = std::max(most_skipped, gap);
    place.sequence = operation.sequence = *sequence;
    operation.duration = bounded_micros(cell(timings.durations_us()));
    operation.bytes = cell(timings.bytes());
    note_end(end);
    if (stepper != nullptr) {
      add_step(*stepper, operation, to_seconds(bounded_micros(cell(timings.step_us()))), end);
    } else {
      add_collective(operation, is_first, end);
    }
  }
  if (skipped > timings.thinned() && processes[process].progress_at >= watched_since)
    place.most_lost = std::max(place.most_lost, most_skipped);
  if (stepper == nullptr || cut_at < stepper->cut_at) return;
  stepper->process = place.member;
  stepper->cut_at = cut_at;
}

// A round of collectives must hold a whole step, or one long batch would look like lasting
// lateness.
void JobPace::fit_round(Time now) {
  constexpr size_t kLeastPeriods = 2;
  double step_s = best_step_s_;
  for (const auto& [series, it] : bursts_) {
    if (best_step_s_ == 0 && it.periods_s.size() >= kLeastPeriods &&
        now - it.burst_at < 2 * kLongestGuessedStep)
      step_s = std::max(step_s, jobs::median_of(it.periods_s));
  }
  round_ = std::max<Duration>(1s, std::chrono::round<std::chrono::seconds>(from_seconds(step_s)));
  collectives_.set_round(round_, kJobReportsWithin + round_);
}

jobs::TimingVerdict JobPace::judge_steps(Time now) {
  jobs::TimingVerdict verdict = steps_.verdict(now);
  for (auto& late : verdict.late) late.process = steppers_.at(late.process).process;
  for (auto& slow : verdict.slow_transfers) {
    for (uint32_t& it : slow.processes) it = steppers_.at(it).process;
  }
  if (verdict.slow_transfers.empty()) return verdict;
  const jobs::TimingVerdict::SlowTransfer& slow = verdict.slow_transfers.front();
  // Every rank waits in some collective of a step, and that is no loss if steps are no longer.
  const double added_s = to_seconds(slow.operation.duration) - slow.usual_s;
  const bool costs = best_step_s_ == 0 || jobs::median_of(steps_s_) - best_step_s_ >= added_s / 2;
  // Uneven work adds to that waiting, so then it takes more.
  const bool is_clear =
      verdict.but_for_transfers.first != jobs::TimingCause::kMovingWork ||
      slow.usual_s + added_s >= jobs::TimingOptions().slow_transfer * slow.usual_s;
  if (costs && is_clear) return verdict;
  verdict.slow_transfers.clear();
  verdict.transfers_compared = false;
  std::tie(verdict.cause, verdict.slowdown) = verdict.but_for_transfers;
  return verdict;
}

// For a moment after a link slows, a rank may seem late before the wait that excuses it is known.
void JobPace::confirm_late(jobs::TimingVerdict& verdict) {
  const std::set<uint32_t> before = std::exchange(late_, {});
  if (verdict.cause != jobs::TimingCause::kSlowProcess) return;
  for (const auto& it : verdict.late) late_.insert(it.process);
  std::erase_if(verdict.late, [&](const auto& it) { return !before.contains(it.process); });
  if (verdict.late.empty()) verdict.cause = jobs::TimingCause::kUntraced;
}

void JobPace::describe_steps(const jobs::TimingVerdict& verdict, jobs::JobFinding& finding) const {
  for (const auto& slow : verdict.slow_transfers) {
    finding.evidence.push_back(
        fmt::format("Even the rank that comes last communicates for {:.1f} ms of a step, against "
                    "{:.1f} ms earlier.",
                    to_seconds(slow.operation.duration) * 1e3, slow.usual_s * 1e3));
  }
  if (best_step_s_ > 0) {
    finding.evidence.push_back(fmt::format("A step takes {:.3f} s, against {:.3f} s at its best.",
                                           jobs::median_of(steps_s_), best_step_s_));
  }
}

void JobPace::set_transfers(const jobs::TimingVerdict& verdict, const JobProcesses& processes,
                            LiveJob& job) const {
  const auto key = [&](uint32_t group, uint32_t type, uint64_t bytes) {
    const std::string& name = processes.names().name(group);
    return fmt::format("{} {} {}", name.empty() ? std::to_string(step_ranks_) : name,
                       processes.names().name(type), bytes);
  };
  job.transfers_s.clear();
  for (const auto& it : verdict.transfers)
    job.transfers_s[key(it.group, it.type, it.bytes)] = it.seconds;
  job.usual_transfers_s.clear();
  std::set<uint32_t> hosts;
  for (const auto& slow : verdict.slow_transfers) {
    const jobs::CompletedOperation& it = slow.operation;
    job.usual_transfers_s[key(it.group, it.type, it.bytes)] = slow.usual_s;
    for (const uint32_t process : slow.processes) hosts.insert(processes[process].host);
  }
  job.slow_hosts.clear();
  for (const uint32_t host : hosts) job.slow_hosts.push_back(processes.names().name(host));
  std::sort(job.slow_hosts.begin(), job.slow_hosts.end());
}

void JobPace::date_trouble(Time now, LiveJob& job) {
  const auto extend = [&](std::pair<Time, Time>& spell) {
    // It is seen once it has lasted so long, and a gap no longer than that is no end of it.
    const Duration lasting = round_ * static_cast<int64_t>(jobs::TimingOptions().lasting_rounds);
    if (now - std::exchange(spell.first, now) > lasting) spell.second = now - lasting;
    return spell.second;
  };
  job.trouble_since = job.slow_since = job.slow_hosts.empty() ? Time() : extend(slow_transfers_);
  if (job.pace->verdict == jobs::Verdict::kStraggler) job.trouble_since = extend(straggling_);
}

void JobPace::judge(Time now, const JobProcesses& processes, LiveJob& job) {
  if (!has_collectives_ && steppers_.empty()) return;
  fit_round(now);
  jobs::TimingVerdict verdict = collectives_.verdict(now);
  // Collectives tell more, where they tell anything.
  bool by_steps = false;
  if (!steppers_.empty() && verdict.verdict() == jobs::Verdict::kInconclusive) {
    jobs::TimingVerdict of_steps = judge_steps(now);
    by_steps = of_steps.cause >= verdict.cause;
    if (by_steps) verdict = std::move(of_steps);
  }
  confirm_late(verdict);
  // The group of steps is the whole job. A host may have no part in the groups that are heard from.
  const bool whole = by_steps || processes.active_hosts() >= job.hosts.size();
  if (verdict.cause == jobs::TimingCause::kNone && !whole)
    verdict.cause = jobs::TimingCause::kUnseenRanks;
  // While a pause is among the kept rounds, any trouble seems a smaller share of the time.
  const Duration kept = round_ * static_cast<int64_t>(kCollectiveOptions.kept_rounds);
  if (verdict.cause < jobs::TimingCause::kSlowTransfer &&
      now - resumed_at_ <= kept + 2 * round_ + kJobReportsWithin)
    verdict = {};

  // The rounds in which a straggler was waited for are kept for a while after it has caught up.
  const bool is_aftermath = (verdict.cause == jobs::TimingCause::kMovingWork ||
                             verdict.cause == jobs::TimingCause::kPauses) &&
                            now - straggling_.first <= kept;
  if (is_aftermath) {
    verdict.cause = jobs::TimingCause::kTooLittle;
    verdict.slowdown.reset();
  }

  const auto named = [&](uint32_t process) { return processes.named(process); };
  job.pace = jobs::explain_timings(verdict, named, true);
  if (is_aftermath) {
    job.pace->summary = "The rank that held the job back no longer does.";
    job.pace->advice = "Do not drain anything on this evidence. A few more steps will tell.";
  } else if (verdict.cause == jobs::TimingCause::kTooLittle) {
    job.pace->summary =
        "Too little of its communication has been timed of late to compare its ranks.";
    job.pace->advice =
        "Do not drain anything on this evidence. It takes five steps of two ranks, with their time "
        "in communication.";
  }
  if (by_steps) {
    describe_steps(verdict, *job.pace);
  } else {
    jobs::describe_transfers(verdict, named, processes.names(), *job.pace);
  }
  job.pace->coverage = pace_coverage(processes, job, by_steps);
  if (steps_.refused() + collectives_.refused() > 0)
    job.pace->coverage += " It has more groups than are followed.";
  job.transfers_as_usual = whole && verdict.transfers_compared && verdict.slow_transfers.empty();
  set_transfers(verdict, processes, job);
  date_trouble(now, job);
}

}  // namespace fabricscope::analyzer
