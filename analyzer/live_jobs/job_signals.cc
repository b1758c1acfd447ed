#include "analyzer/live_jobs/job_signals.h"

#include "analyzer/jobs/finding_text.h"

namespace fabricscope::analyzer {
namespace {

// Agents say again every minute what still stands.
constexpr Duration kRestatedWithin = 150s;
// A job that runs on for so long has restarted its processes, or never needed the connection.
constexpr Duration kOutlivesFailureBy = 60s;

// As evidence where a finding names the host, and otherwise as a warning if it is of this job's
// time.
void attach_gpu_trouble(const JobSignals::Moment& moment, LiveJob& job) {
  constexpr size_t kMostNotes = 16;
  std::vector<std::string> warnings;
  for (const auto* entry : moment.with_gpu_trouble) {
    const std::string& host = entry->first;
    if (!std::binary_search(job.hosts.begin(), job.hosts.end(), host)) continue;
    const auto names_it = [&](const jobs::JobFinding& finding) {
      return std::any_of(finding.culprits.begin(), finding.culprits.end(),
                         [&](const jobs::Culprit& it) { return it.host == host; });
    };
    for (const JobHost::GpuTrouble& it : entry->second.gpu_troubles) {
      bool told = false;
      for (jobs::JobFinding& finding : job.findings) {
        if (finding.evidence.size() >= kMostNotes || !names_it(finding)) continue;
        finding.evidence.push_back(it.text);
        told = true;
      }
      if (!told && it.at >= from_micros(job.declared.started_us()) && warnings.size() < kMostNotes)
        warnings.push_back(it.text);
    }
  }
  if (warnings.empty()) return;
  job.findings.push_back({.summary = "GPUs on its hosts report trouble.",
                          .advice = "Look at those GPUs before the job slows or fails.",
                          .warnings = std::move(warnings),
                          .coverage = "What dcgm-exporter says, on the hosts where it is read."});
}

}  // namespace

void JobSignals::add(const std::string& host, const wire::ProcessReport& report, Time cut_at,
                     Time watched_since) {
  const uint32_t process = processes_.take(host, report, cut_at);
  std::vector<Time> ends;
  for (const wire::Timings& it : report.timings())
    pace_.add(processes_, process, it, cut_at, watched_since, ends);
  if (ends.empty()) return;
  std::sort(ends.begin(), ends.end());
  for (const Time end : ends) progress_.add(end, std::max(watched_since, suspended_at_));
  processes_.note_progress(process, ends.front(), ends.back());
}

void JobSignals::add(const wire::LogEvent& event, const std::string& host, Time at, bool dated) {
  if (event.has_identity()) processes_.note_identity(host, event.pid(), event.identity());
  log_.add(event, host, at, dated);
}

void JobSignals::judge(const Moment& moment, LiveJob& job) {
  if (job.declared.suspended()) suspended_at_ = moment.now;
  // One that has ended keeps its last findings.
  if (job.has_ended()) {
    job.slow_hosts.clear();
    job.transfers_as_usual = false;
  } else {
    processes_.count_active(progress_.active_since(pace_.round()),
                            progress_.outlived_before(pace_.round()), job.hosts.size());
    pace_.judge(moment.now, processes_, job);
    progress_.judge(moment.now, std::max(moment.listening_since, suspended_at_), pace_.round(),
                    processes_, moment.hosts, job);
    // With no scheduler and no process in sight, a silence of all alike may as well be the end.
    if (job.hang && job.hang->culprits.empty() && !is_declared(job) &&
        std::none_of(processes_.all().begin(), processes_.all().end(),
                     [](const JobProcess& it) { return it.is_visible(); }))
      job.hang.reset();
    log_.forget_trouble_before(progress_.at() - kOutlivesFailureBy);
  }
  log_.judge(moment.now, job);

  job.findings.clear();
  if (job.pace) job.findings.push_back(*job.pace);
  if (job.hang) job.findings.push_back(*job.hang);
  if (log_.finding()) job.findings.push_back(*log_.finding());
  attach_gpu_trouble(moment, job);
  if (job.pace) job.pace = job.findings[0];
  if (job.hang) job.hang = job.findings[job.pace ? 1 : 0];
  jobs::sort_findings(job.findings);
}

bool JobSignals::is_over(const Moment& moment, const LiveJob& job) const {
  // Time for a hang to be found first, or for a first few long steps.
  const Duration patience = progress_.knows_rhythm() ? progress_.allowed_silence() + 15s : 10min;
  const Duration silence = moment.now - std::max({progress_.at(), moment.listening_since,
                                                  from_micros(job.declared.started_us())});
  if (processes_.all().empty()) return silence >= patience;
  return std::all_of(processes_.all().begin(), processes_.all().end(), [&](const JobProcess& it) {
    return it.is_over() || (!it.is_visible() && !job.hang && silence >= patience) ||
           moment.now - std::max(it.reported_at, moment.listening_since) >= kRestatedWithin;
  });
}

}  // namespace fabricscope::analyzer
