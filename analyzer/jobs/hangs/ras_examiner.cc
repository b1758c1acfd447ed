#include <algorithm>

#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/hangs/ras_diagnosis.h"
#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

class RasExaminer : public Examiner {
 public:
  Result<const char*> add(const JobFile& file) override {
    if (!looks_like_ras_output(file.content)) return nullptr;
    RasOutput output = read_ras_output(file.content);
    if (output.snapshots.empty() && output.events == 0) {
      return fail("it holds no whole snapshot or event of NCCL RAS");
    }
    size_t job = 0;
    for (RasSnapshot& it : output.snapshots) {
      job = job_of(names_in(it), file.path);
      keep(std::move(it), jobs_[job].history.snapshots);
    }
    // A monitor's events are placed last, when the processes of every job are known.
    if (output.events > 0) {
      output.snapshots.clear();
      monitors_.emplace_back(file.path, std::move(output));
    } else {
      jobs_[job].history.damaged += output.damaged;
    }
    return "nccl_ras";
  }

  std::vector<JobFinding> conclude() override {
    for (const auto& [path, output] : monitors_) {
      std::vector<std::string> names(output.deaths.size());
      std::transform(output.deaths.begin(), output.deaths.end(), names.begin(), name_of);
      RasHistory& history = jobs_[job_of(names, path)].history;
      history.deaths.insert(output.deaths.begin(), output.deaths.end());
      history.events += output.events;
      history.damaged += output.damaged;
    }
    monitors_.clear();
    std::vector<JobFinding> findings;
    findings.reserve(jobs_.size());
    for (const Job& job : jobs_) {
      JobFinding& finding = findings.emplace_back(diagnose_ras(job.history));
      if (jobs_.size() > 1) finding.coverage += fmt::format(" From {}.", printable(job.path));
    }
    return findings;
  }

 private:
  struct Job {
    std::string path;  // of its first file
    RasHistory history;
    bool named = false;
  };

  static std::string name_of(const RasProcess& it) { return fmt::format("{} {}", it.host, it.pid); }

  // Containers repeat process ids from run to run, so communicators tell jobs apart if there are
  // any.
  static std::vector<std::string> names_in(const RasSnapshot& snapshot) {
    std::vector<std::string> names;
    names.reserve(snapshot.communicators.size());
    for (const RasCommunicator& it : snapshot.communicators) names.push_back(it.hash);
    for (const RasCommunicator& communicator : snapshot.communicators) {
      for (const RasRank& it : communicator.ranks) names.push_back(name_of(it.process));
    }
    return names;
  }

  // What names nothing, as text with nothing amiss, goes with the last job of its folder.
  size_t job_of(const std::vector<std::string>& names, const std::string& path) {
    const auto is_process = [](const std::string& it) { return it.find(' ') != std::string::npos; };
    const auto end = names.empty() || is_process(names[0])
                         ? names.end()
                         : std::find_if(names.begin(), names.end(), is_process);
    const auto known =
        std::find_if(names.begin(), end, [&](const auto& it) { return by_name_.contains(it); });
    const auto [last, fresh] = by_folder_.try_emplace(path.substr(0, path.rfind('/') + 1));
    size_t& job = last->second;
    if (known != end) {
      job = by_name_.at(*known);
    } else if (fresh || (!names.empty() && jobs_[job].named)) {
      job = jobs_.size();
      jobs_.push_back({path, {}});
    }
    jobs_[job].named |= !names.empty();
    for (const std::string& it : names) by_name_[it] = job;
    return job;
  }

  // In order of time, or of arrival where there is none. A long series keeps its ends.
  static void keep(RasSnapshot snapshot, std::vector<RasSnapshot>& series) {
    constexpr size_t kMostKept = 32;
    const auto later = std::find_if(series.begin(), series.end(), [&](const RasSnapshot& it) {
      return snapshot.time_s && it.time_s > snapshot.time_s;
    });
    series.insert(later, std::move(snapshot));
    if (series.size() > kMostKept) series.erase(series.begin() + 1);
  }

  std::vector<Job> jobs_;
  std::map<std::string, size_t> by_name_;
  std::map<std::string, size_t> by_folder_;
  std::vector<std::pair<std::string, RasOutput>> monitors_;
};

}  // namespace

std::unique_ptr<Examiner> make_ras_examiner() { return std::make_unique<RasExaminer>(); }

}  // namespace fabricscope::jobs
