#include "analyzer/live_jobs/job_pace.h"

#include <bit>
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

JobPace::JobPace()
    : steps_({.patience = kJobReportsWithin, .slow_transfer = kSlowStepTransfer}),
      collectives_({.patience = kJobReportsWithin + 1s}) {}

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
  if (sequence <= last_step_ || seconds <= 0) return;
  last_step_ = sequence;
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

void JobPace::add(JobProcesses& processes, uint32_t process, const wire::Timings& timings,
                  Time cut_at, std::vector<Time>& ends) {
  JobProcess::Place& place = processes.place_of(process, timings);
  Stepper* stepper = are_steps(timings) ? &steppers_[timings.rank()] : nullptr;
  jobs::CompletedOperation operation{.process = stepper != nullptr ? timings.rank() : place.member,
                                     .host = processes[process].host,
                                     .group = place.group,
                                     .type = place.type,
                                     .synchronizing = place.synchronizing,
                                     .group_size = timings.ranks(),
                                     .group_hosts = timings.hosts(),
                                     .point_to_point = timings.point_to_point()};
  for (const auto& [own, row] : timed_rows(timings)) {
    const auto cell = [i = row](const auto& column) { return i < column.size() ? column[i] : 0; };
    const auto sequence = stepper != nullptr ? count_step(*stepper, own, cut_at) : own;
    if (!sequence || (place.sequence && *sequence <= *place.sequence)) continue;
    place.sequence = operation.sequence = *sequence;
    operation.duration = bounded_micros(cell(timings.durations_us()));
    operation.bytes = cell(timings.bytes());
    const Time end = ends.emplace_back(cut_at - std::chrono::milliseconds(cell(timings.ages_ms())));
    if (stepper != nullptr) {
      operation.bytes = step_size_class(operation.bytes);
      note_step(*sequence, to_seconds(bounded_micros(cell(timings.step_us()))));
      steps_.add(operation, end);
    } else {
      note_collective(operation, end);
      collectives_.add(operation, end);
    }
  }
  if (stepper == nullptr) return;
  stepper->process = place.member;
  stepper->cut_at = std::max(stepper->cut_at, cut_at);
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
    return fmt::format("{} {} {}", processes.names().name(group), processes.names().name(type),
                       bytes);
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
  // The group of steps is the whole job. A host may have no part in the groups that are heard from.
  const bool whole = by_steps || processes.active_hosts() >= job.hosts.size();
  if (verdict.cause == jobs::TimingCause::kNone && !whole)
    verdict.cause = jobs::TimingCause::kUnseenRanks;

  // The rounds in which a straggler was waited for are kept for a while after it has caught up.
  const bool is_aftermath =
      (verdict.cause == jobs::TimingCause::kMovingWork ||
       verdict.cause == jobs::TimingCause::kPauses) &&
      now - straggling_.first <= round_ * static_cast<int64_t>(jobs::TimingOptions().kept_rounds);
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
