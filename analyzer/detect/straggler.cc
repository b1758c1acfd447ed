#include "analyzer/detect/straggler.h"

#include "analyzer/detect/job_finding.h"
#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/live_jobs/job_book.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr std::string_view kRanksOfJob = "ranks of job ";
constexpr std::string_view kTransfersOfJob = "transfers of job ";

bool blames_an_incident(const api::JobNetwork& network) {
  return network.verdict() == "implicated" && !network.incidents().empty();
}

std::optional<std::string> transfer_still_slow(const LiveJob& job, const stored::Tracked& tracked) {
  for (const auto& [transfer, seconds] : job.transfers_s) {
    const auto usual = tracked.usual_transfers_s().find(transfer);
    if (usual == tracked.usual_transfers_s().end() || seconds <= usual->second) continue;
    return fmt::format("A transfer still takes {:.1f} ms, and has to get back to {:.1f} ms.",
                       seconds * 1e3, usual->second * 1e3);
  }
  return std::nullopt;
}

}  // namespace

void hold_jobs_to_incidents(const Evidence& evidence, const std::vector<stored::Tracked>& tracked) {
  for (const stored::Tracked& it : tracked) {
    if (it.usual_transfers_s().empty() || it.incident().state() != "open") continue;
    const LiveJob* job = running_job_of(evidence, it, kTransfersOfJob);
    if (job == nullptr) continue;
    if (const auto why = transfer_still_slow(*job, it))
      evidence.jobs().withhold_health(job->id(), *why);
  }
}

Finding StragglerDetector::slow_transfers(const LiveJob& job) const {
  constexpr size_t kMostBaselines = 64;
  jobs::JobFinding shown = *job.pace;
  shown.summary = fmt::format("The job has slow transfers among {}, and no incident explains them",
                              list_of(job.slow_hosts, 3));
  if (job.slow_hosts.size() == 1) {
    shown.summary = "The job has slow transfers within " + job.slow_hosts[0];
    shown.advice = "This is not the fabric. Check that host's NVLink and PCIe.";
    shown.culprits = {{{}, job.slow_hosts[0], "is slow to reach the host's other GPUs"}};
  }
  Finding finding =
      job_finding(job, shown, fabric_->network_of(job), kTransfersOfJob, "straggler", "ticket");
  for (const auto& [transfer, usual_s] : job.usual_transfers_s) {
    if (finding.usual_transfers_s.size() == kMostBaselines) break;
    const double excess_s = job.transfers_s.at(transfer) - usual_s;
    finding.usual_transfers_s[transfer] = std::max(usual_s * options_.recovered_transfer,
                                                   usual_s + excess_s * options_.recovered_excess);
  }
  return finding;
}

std::vector<Finding> StragglerDetector::detect(const Evidence& evidence) {
  std::vector<Finding> findings;
  for (const auto& [id, job] : evidence.jobs().jobs()) {
    if (job.has_ended() || job.at_rest || job.declared.suspended() || !job.pace) continue;
    if (job.pace->verdict == jobs::Verdict::kStraggler) {
      findings.push_back(job_finding(job, *job.pace, fabric_->network_of(job), kRanksOfJob,
                                     "straggler", "ticket"));
    } else if (job.pace->verdict == jobs::Verdict::kSlowNetwork &&
               evidence.now() - job.slow_since >= options_.unexplained_for &&
               !blames_an_incident(fabric_->network_of(job))) {
      findings.push_back(slow_transfers(job));
    } else {
      continue;
    }
    findings.back().seen = {job.trouble_since, evidence.now()};
    findings.back().confirm_for = options_.confirm_for;
  }
  return findings;
}

// After a restart, what the job seems to have managed before may itself be slow.
bool StragglerDetector::revise(const Evidence& /*evidence*/, const stored::Tracked& open,
                               Finding& finding) const {
  for (auto& [transfer, usual_s] : finding.usual_transfers_s) {
    const auto known = open.usual_transfers_s().find(transfer);
    if (known != open.usual_transfers_s().end()) usual_s = std::min(usual_s, known->second);
  }
  return true;
}

std::optional<std::string> StragglerDetector::recovered(const Evidence& evidence,
                                                        stored::Tracked& tracked) const {
  const bool of_ranks = tracked.subjects(0).starts_with(kRanksOfJob);
  const LiveJob* job = running_job_of(evidence, tracked, of_ranks ? kRanksOfJob : kTransfersOfJob);
  if (job == nullptr) return "the job has ended";
  if (job->at_rest) return "the job's processes have finished or stopped";
  const api::JobNetwork& network = fabric_->network_of(*job);
  if (!of_ranks && blames_an_incident(network)) return "it is explained by " + network.incidents(0);
  if (const auto why = transfer_still_slow(*job, tracked)) {
    note_unproven_recovery(*tracked.mutable_incident(), *why);
    return std::nullopt;
  }
  // Silence shows nothing, so the job must have been timed since.
  if (!job->pace || job->pace->verdict == jobs::Verdict::kInconclusive ||
      job->progress_at - from_micros(tracked.last_found_us()) < options_.well_for)
    return std::nullopt;
  if (of_ranks)
    return fmt::format("no rank has held the job back for {}", format_duration(options_.well_for));
  if (!job->transfers_as_usual) return std::nullopt;
  const bool is_compared =
      std::any_of(job->transfers_s.begin(), job->transfers_s.end(),
                  [&](const auto& it) { return tracked.usual_transfers_s().count(it.first) > 0; });
  return is_compared ? "the job's transfers are as fast as before"
                     : "the job no longer makes the transfers that were slow";
}

}  // namespace fabricscope::analyzer
