#include "analyzer/jobs/logs/run_speeds.h"

#include <algorithm>
#include <map>

#include "analyzer/jobs/logs/disjoint_sets.h"
#include "analyzer/jobs/logs/host_census.h"

namespace fabricscope::jobs {
namespace {

struct SpeedSample {
  std::vector<double> gb_per_s;
  HostCensus hosts;

  void add(const NcclTestRun& run, double speed) {
    gb_per_s.push_back(speed);
    hosts.add(run.hosts);
  }
};

// Hosts that no runs link may be different clusters, each with its own usual speed.
class LikeRuns {
 public:
  void add(const NcclTestRun& run, size_t cluster, double speed) {
    if (!runs_.empty() && runs_.back().run == &run) return;  // it repeats its sizes
    runs_.push_back({&run, cluster, speed});
  }

  // Call once, after the last add().
  void divide() {
    std::sort(runs_.begin(), runs_.end(),
              [](const Entry& a, const Entry& b) { return a.speed < b.speed; });
    for (const Entry& it : runs_) clusters_[it.cluster].add(*it.run, it.speed);
    std::erase_if(clusters_, [](const auto& it) { return !it.second.hosts.stands_alone(); });
    for (const Entry& it : runs_) {
      all_.add(*it.run, it.speed);
      if (!clusters_.contains(it.cluster)) rest_.add(*it.run, it.speed);
    }
  }

  // Its speeds are ascending.
  const SpeedSample& sample_for(size_t cluster) const {
    if (const auto own = clusters_.find(cluster); own != clusters_.end()) return own->second;
    return rest_.hosts.stands_alone() ? rest_ : all_;
  }

 private:
  struct Entry {
    const NcclTestRun* run;
    size_t cluster;
    double speed;
  };
  std::vector<Entry> runs_;
  std::map<size_t, SpeedSample> clusters_;  // those that stand alone
  SpeedSample rest_;
  SpeedSample all_;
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
  DisjointSets<std::string_view> clusters;
  for (const NcclTestRun& run : runs) clusters.add(run.hosts);
  std::map<std::string, LikeRuns> likes;
  for (size_t i = 0; i < runs.size(); ++i) {
    for (const NcclTestRun::Row& row : runs[i].rows) {
      if (!comparable(runs[i]) || row.bytes < options.least_bytes) break;
      likes[run_likeness(runs[i], row)].add(runs[i], clusters.root(i), row.bus_gb_per_s);
    }
  }
  for (auto& [key, like] : likes) like.divide();
  std::vector<RunSpeed> speeds(runs.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!comparable(runs[i])) continue;
    for (const NcclTestRun::Row& row : runs[i].rows) {
      const SpeedSample& like = likes[run_likeness(runs[i], row)].sample_for(clusters.root(i));
      const std::vector<double>& all = like.gb_per_s;
      if (all.size() < options.least_runs || all[all.size() / 2] <= 0) continue;
      speeds[i] = speed_among(row, all, options);
      speeds[i].other_hosts = like.hosts.sets() > 1;
      break;
    }
  }
  return speeds;
}

}  // namespace fabricscope::jobs
