#include "analyzer/jobs/logs/run_speeds.h"

#include <algorithm>
#include <map>

namespace fabricscope::jobs {
namespace {

struct LikeRuns {
  std::vector<double> gb_per_s;
  const NcclTestRun* last = nullptr;
  bool other_hosts = false;
};

std::string run_likeness(const NcclTestRun& run, const NcclTestRun::Row& row) {
  return fmt::format("{}|{}|{}|{}|{}|{}|{}", run.test, run.gpus, run.hosts.size(), run.last_group,
                     run.gpu_model, row.bytes, row.kind);
}

// `sorted` is ascending, and its median above zero.
RunSpeed speed_among(const NcclTestRun::Row& row, const std::vector<double>& sorted,
                     const RunSpeedOptions& options) {
  // The upper median, and the narrower side of the spread: one bad host in four slows half of the
  // pairs, and pairs under one switch may be a faster class of their own.
  const double usual = sorted[sorted.size() / 2];
  const double quartile =
      std::min(usual - sorted[sorted.size() / 4], sorted[sorted.size() * 3 / 4] - usual);
  constexpr double kQuartileInDeviations = 0.6745;
  const double limit = std::clamp(1 - options.deviations * quartile / kQuartileInDeviations / usual,
                                  options.always_slow, options.never_slow);
  return {.bytes = row.bytes,
          .gb_per_s = row.bus_gb_per_s,
          .usual_gb_per_s = usual,
          .slow = row.bus_gb_per_s < limit * usual,
          .uneven = limit < options.uneven || usual < options.uneven * sorted.back()};
}

}  // namespace

std::vector<RunSpeed> compare_run_speeds(const std::vector<NcclTestRun>& runs,
                                         const RunSpeedOptions& options) {
  const auto comparable = [](const NcclTestRun& run) {
    return run.end == NcclTestRun::End::kFinished && !run.wrong_values && run.gpus > 0;
  };
  std::map<std::string, LikeRuns> likes;
  for (const NcclTestRun& run : runs) {
    for (const NcclTestRun::Row& row : run.rows) {
      if (!comparable(run) || row.bytes < options.least_bytes) break;
      LikeRuns& like = likes[run_likeness(run, row)];
      if (like.last == &run) continue;  // it repeats its sizes
      like.other_hosts |= like.last != nullptr && like.last->hosts != run.hosts;
      like.last = &run;
      like.gb_per_s.push_back(row.bus_gb_per_s);
    }
  }
  for (auto& [key, like] : likes) std::sort(like.gb_per_s.begin(), like.gb_per_s.end());
  std::vector<RunSpeed> speeds(runs.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!comparable(runs[i])) continue;
    for (const NcclTestRun::Row& row : runs[i].rows) {
      const LikeRuns& like = likes[run_likeness(runs[i], row)];
      const std::vector<double>& all = like.gb_per_s;
      if (all.size() < options.least_runs || all[all.size() / 2] <= 0) continue;
      speeds[i] = speed_among(row, all, options);
      speeds[i].other_hosts = like.other_hosts;
      break;
    }
  }
  return speeds;
}

}  // namespace fabricscope::jobs
