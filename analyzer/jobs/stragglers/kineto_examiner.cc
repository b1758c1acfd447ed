#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "analyzer/jobs/stragglers/quantile.h"
#include "analyzer/jobs/stragglers/recording.h"
#include "common/base/text.h"
#include "common/jobs/kineto_trace.h"

namespace fabricscope::jobs {
namespace {

// One profile of one job, by rank.
using Profile = std::map<uint32_t, KinetoTrace>;

bool belongs_to_profile(const KinetoTrace& trace, uint32_t rank, const Profile& profile) {
  const KinetoTrace& other = profile.begin()->second;
  if (profile.contains(rank) || trace.world_size != other.world_size) return false;
  if (trace.steps.empty() || other.steps.empty()) return trace.steps.empty() == other.steps.empty();
  return trace.steps.front().number <= other.steps.back().number &&
         other.steps.front().number <= trace.steps.back().number;
}

double began_s(const KinetoTrace& trace) {
  const double first_kernel_us = trace.kernels.empty() ? 0 : trace.kernels.front().start_us;
  return trace.origin_s +
         (trace.steps.empty() ? first_kernel_us : trace.steps.front().start_us) / 1e6;
}

// Two runs of a job profile the same steps. Only then are the hosts' clocks trusted, and only to
// tell the runs apart.
std::vector<Profile> sort_into_profiles(std::vector<KinetoTrace> traces) {
  constexpr double kSameRunWithinS = 60;
  std::set<std::tuple<uint32_t, uint32_t, uint32_t>> seen;
  bool several_runs = false;
  for (const KinetoTrace& it : traces)
    several_runs |=
        !seen.emplace(it.world_size, it.rank.value_or(0), it.steps.empty() ? 0 : it.steps[0].number)
             .second;
  std::vector<Profile> profiles;
  for (KinetoTrace& trace : traces) {
    const uint32_t rank = trace.rank.value_or(0);
    Profile* nearest = nullptr;
    double least_s = several_runs ? kSameRunWithinS : std::numeric_limits<double>::infinity();
    for (Profile& it : profiles) {
      const double apart_s = std::abs(began_s(trace) - began_s(it.begin()->second));
      if (apart_s >= least_s || !belongs_to_profile(trace, rank, it)) continue;
      nearest = &it;
      least_s = apart_s;
    }
    (nearest == nullptr ? profiles.emplace_back() : *nearest).emplace(rank, std::move(trace));
  }
  return profiles;
}

// Kernels have no sequence numbers, so they are matched by their order: through the whole trace if
// the ranks ran as many in the same steps, and otherwise within each step of which that holds.
class KernelMatcher {
 public:
  void add(const CompletedOperation& operation, uint32_t step) {
    ranks_[operation.process].push_back({step, operation});
  }

  // Returns how many it could not match.
  size_t match(bool same_steps, std::vector<CompletedOperation>& matched) {
    const bool throughout =
        same_steps && std::all_of(ranks_.begin(), ranks_.end(), [&](const auto& it) {
          return it.second.size() == ranks_.begin()->second.size();
        });
    std::map<uint32_t, std::map<uint32_t, std::vector<CompletedOperation>>> steps;
    for (const auto& [rank, kernels] : ranks_) {
      for (const auto& [step, operation] : kernels)
        steps[throughout ? 0 : step][rank].push_back(operation);
    }
    size_t unmatched = 0;
    uint64_t sequence = 0;
    for (auto& [step, ranks] : steps) {
      size_t most = 0;
      for (const auto& [rank, operations] : ranks) most = std::max(most, operations.size());
      for (auto& [rank, operations] : ranks) {
        if (operations.size() < most) {
          unmatched += operations.size();
          continue;
        }
        for (size_t i = 0; i < most; ++i) operations[i].sequence = sequence + i;
        matched.insert(matched.end(), operations.begin(), operations.end());
      }
      sequence += most;
    }
    return unmatched;
  }

 private:
  std::map<uint32_t, std::vector<std::pair<uint32_t, CompletedOperation>>> ranks_;
};

// In which it began. The GPU runs behind the CPU, so one may follow the last step's end.
uint32_t step_of_kernel(const KinetoTrace& trace, const KinetoTrace::Kernel& kernel) {
  const auto after =
      std::partition_point(trace.steps.begin(), trace.steps.end(),
                           [&](const auto& step) { return step.start_us <= kernel.start_us; });
  return after == trace.steps.begin() ? 0 : std::prev(after)->number;
}

template <class Events>
double traced_span_s(const Events& events) {
  return events.empty()
             ? 0
             : (events.back().start_us + events.back().duration_us - events.front().start_us) / 1e6;
}

JobFinding explain_profile(const Profile& profile) {
  const KinetoTrace& first = profile.begin()->second;
  const uint32_t world = std::max(first.world_size, static_cast<uint32_t>(profile.size()));
  NameNumbers names;
  Recording recording{.steps = first.steps.size(), .whole = profile.size() == first.world_size};
  std::map<std::pair<uint32_t, uint32_t>, KernelMatcher> series;
  std::vector<double> spans_s;
  spans_s.reserve(profile.size());
  size_t kernels = 0;
  bool same_steps = true;
  for (const auto& [rank, trace] : profile) {
    recording.processes[rank] = {rank, trace.host, fmt::format("rank {}", rank)};
    spans_s.push_back(std::max(traced_span_s(trace.steps), traced_span_s(trace.kernels)));
    same_steps =
        same_steps && (first.steps.empty() || trace.steps[0].number == first.steps[0].number);
    for (const KinetoTrace::Kernel& kernel : trace.kernels) {
      // With no group named, all ranks are compared as one. Whoever waits least is still the root.
      const CompletedOperation operation{
          .process = rank,
          .host = trace.host.empty() ? 0 : names.number(trace.host),
          .group = names.number(kernel.group),
          .type = names.number(kernel.operation),
          .synchronizing = synchronizes(kernel.operation),
          .group_size = kernel.group_size > 0 ? kernel.group_size : world,
          .sequence = kernels++,
          .bytes = kernel.group.empty() ? 0 : kernel.elements,
          .duration = from_seconds(kernel.duration_us / 1e6),
          .point_to_point = kernel.operation == "SendRecv"};
      if (operation.synchronizing) {
        series[{operation.group, operation.type}].add(operation, step_of_kernel(trace, kernel));
      } else {
        recording.operations.push_back(operation);
      }
    }
  }
  size_t unmatched = 0;
  for (auto& [key, matcher] : series) unmatched += matcher.match(same_steps, recording.operations);
  recording.elapsed = from_seconds(median_of(spans_s));
  JobFinding finding = explain_recording(std::move(recording), names);
  finding.coverage = fmt::format("Profiler traces of {} of {}, with {} over {}.", profile.size(),
                                 count_of(world, "rank"), count_of(kernels, "NCCL kernel"),
                                 count_of(first.steps.size(), "step"));
  if (unmatched > 0)
    finding.coverage +=
        fmt::format(" Could not match {} between ranks.", count_of(unmatched, "kernel"));
  return finding;
}

class KinetoExaminer : public Examiner {
 public:
  Result<const char*> add(const JobFile& file) override {
    auto read = read_kineto_trace(file);
    FABRICSCOPE_TRY(read);
    std::optional<KinetoTrace>& trace = *read;
    if (!trace) return nullptr;
    if (trace->rank) {
      traces_.push_back(std::move(*trace));
    } else {
      ++rankless_;
    }
    return "kineto";
  }

  std::vector<JobFinding> conclude() override {
    std::vector<JobFinding> findings;
    const std::vector<Profile> profiles = sort_into_profiles(std::move(traces_));
    findings.reserve(profiles.size() + 1);
    for (const Profile& profile : profiles) findings.push_back(explain_profile(profile));
    if (rankless_ > 0)
      findings.push_back(
          {.summary =
               "A profiler trace that does not give its rank cannot be compared with others.",
           .advice = "Start the profiler after the process group has been initialized.",
           .coverage = fmt::format("{} with no rank.", count_of(rankless_, "profiler trace"))});
    return findings;
  }

 private:
  std::vector<KinetoTrace> traces_;
  size_t rankless_ = 0;
};

}  // namespace

std::unique_ptr<Examiner> make_kineto_examiner() { return std::make_unique<KinetoExaminer>(); }

}  // namespace fabricscope::jobs
