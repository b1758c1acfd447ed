#include <algorithm>
#include <cstdlib>

#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/hangs/hang_diagnosis.h"
#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

// Dumps whose paths differ only in the rank, or several such sets that make up one job.
struct DumpSeries {
  std::string name;
  uint32_t world_size = 0;
  int64_t newest_ns = 0;
  RankDumps dumps;
};

// Each host may have a folder or a prefix of its own. Sets are of one job if they share no rank,
// agree on its size, and end within an hour, which allows for a long timeout and poor clocks.
DumpSeries* job_of(const DumpSeries& part, std::vector<DumpSeries>& jobs) {
  constexpr size_t kMostJobsTried = 64;
  int64_t nearest_ns = int64_t{3600} * 1'000'000'000;
  DumpSeries* nearest = nullptr;
  for (size_t i = jobs.size() - std::min(jobs.size(), kMostJobsTried); i < jobs.size(); ++i) {
    DumpSeries& job = jobs[i];
    if (job.world_size != part.world_size && job.world_size != 0 && part.world_size != 0) continue;
    const bool timed = job.newest_ns > 0 && part.newest_ns > 0;
    const int64_t apart_ns = timed ? std::abs(job.newest_ns - part.newest_ns) : 0;
    const auto shared = [&](const auto& it) { return job.dumps.contains(it.first); };
    if (apart_ns > nearest_ns || std::any_of(part.dumps.begin(), part.dumps.end(), shared))
      continue;
    nearest_ns = apart_ns;
    nearest = &job;
  }
  return nearest;
}

class FlightRecorderExaminer : public Examiner {
 public:
  Result<const char*> add(const JobFile& file) override {
    if (!looks_like_flight_dump(file.content)) return nullptr;
    const Result<const FlightDump*> dump = reader_.read(file.content);
    if (!dump) return fail(dump.error());
    if (*dump == nullptr) return nullptr;
    const std::optional<DumpName> name = parse_dump_name(file.path);
    if (!name) return fail("a flight recorder dump's name must end in its rank, as trace_12 does");
    Result<RankProgress> progress = summarize_dump(name->rank, **dump, groups_);
    if (!progress) return fail(progress.error());
    if (progress->world_size != 0 && name->rank >= progress->world_size) {
      return fail("its name ends in {}, which is no rank of a job of {}", name->rank,
                  progress->world_size);
    }
    DumpSeries& series = series_[{name->series, progress->world_size}];
    series.name = name->series;
    series.world_size = progress->world_size;
    series.newest_ns = std::max(series.newest_ns, progress->newest_ns);
    // The same rank may be there in both encodings.
    RankProgress& kept = series.dumps[name->rank];
    if (progress->newest_ns >= kept.newest_ns) kept = std::move(*progress);
    return "flight_recorder";
  }

  std::vector<JobFinding> conclude() override {
    std::vector<DumpSeries> jobs;
    for (auto& [key, part] : series_) {
      if (DumpSeries* job = job_of(part, jobs)) {
        job->dumps.merge(part.dumps);
        job->world_size = std::max(job->world_size, part.world_size);
        job->newest_ns = std::max(job->newest_ns, part.newest_ns);
      } else {
        jobs.push_back(std::move(part));
      }
    }
    series_.clear();
    std::vector<JobFinding> findings;
    findings.reserve(jobs.size());
    for (DumpSeries& job : jobs) {
      JobFinding& finding = findings.emplace_back(diagnose_hang(std::move(job.dumps), groups_));
      if (jobs.size() > 1) finding.coverage += fmt::format(" From {}*.", printable(job.name));
    }
    return findings;
  }

 private:
  FlightDumpReader reader_;
  ProcessGroups groups_;
  std::map<std::pair<std::string, uint32_t>, DumpSeries> series_;
};

}  // namespace

std::unique_ptr<Examiner> make_flight_recorder_examiner() {
  return std::make_unique<FlightRecorderExaminer>();
}

}  // namespace fabricscope::jobs
