#include "analyzer/live_jobs/job_progress.h"

#include <set>

#include <fmt/core.h>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

using HangRoots = std::map<uint32_t, std::string>;  // by process, with the reason

// Rank 0 often goes on saving long after the others have exited.
bool is_job_at_rest(const JobProcesses& processes) {
  std::map<wire::ProcessReport::State, size_t> states;
  for (const uint32_t it : processes.active()) ++states[processes[it].state];
  const size_t all = processes.active().size();
  return all > 0 && (states[wire::ProcessReport::STATE_FINISHED] > 0 ||
                     2 * states[wire::ProcessReport::STATE_EXITED] >= all ||
                     states[wire::ProcessReport::STATE_STOPPED] == all);
}

// The last records may be lost like any others, and so many in a row would be no great surprise.
uint64_t may_be_lost(const JobProcess::Place& place) { return 2 * place.most_lost; }

// Those that have not completed what most of a group has. A rank that only waits is level with its
// group, as an operation ends for all its members or for none.
HangRoots ranks_behind(const JobProcesses& processes, const std::vector<uint32_t>& witnesses) {
  struct Series {
    std::vector<std::pair<uint64_t, uint32_t>> members;
    uint64_t doubt = 0;
  };
  std::map<std::pair<uint32_t, uint32_t>, Series> all;
  for (const uint32_t process : witnesses) {
    for (const JobProcess::Place& it : processes[process].places) {
      if (!it.synchronizing || !it.sequence) continue;
      Series& series = all[{it.group, it.type}];
      series.members.emplace_back(*it.sequence, it.member);
      series.doubt = std::max(series.doubt, may_be_lost(it));
    }
  }
  HangRoots roots;
  for (auto& [key, series] : all) {
    std::sort(series.members.begin(), series.members.end());
    const uint64_t usual = series.members[series.members.size() / 2].first;
    const std::string& group = processes.names().name(key.first);
    for (const auto& [sequence, process] : series.members) {
      if (sequence >= usual || usual - sequence <= series.doubt) break;
      roots.try_emplace(process,
                        fmt::format("is {} behind its peers{}",
                                    count_of(usual - sequence, processes.names().name(key.second)),
                                    group.empty() ? "" : " in group " + group));
    }
  }
  return roots;
}

// Rank 0 is among those that write a checkpoint, often before they end the step.
bool may_be_saving(const JobProcesses& processes, const HangRoots& behind) {
  return std::any_of(behind.begin(), behind.end(), [&](const auto& it) {
    return processes[it.first].rank == 0 && it.second.starts_with("is 1 step behind");
  });
}

// A rank that stalls between operations holds its own host's group back, while like groups go on
// until they need it, for `lead` at most. Several hosts that are behind may be stages of its
// pipeline, and tell nothing. Nor does one that has always had less to do.
std::optional<jobs::Culprit> host_behind(const JobProcesses& processes,
                                         const std::vector<uint32_t>& witnesses, Duration lead) {
  using Kind = std::pair<uint32_t, uint32_t>;                  // type and size
  std::map<Kind, std::map<uint32_t, uint64_t>> last_of_hosts;  // the least of each host's groups
  std::map<Kind, uint64_t> doubts;
  std::map<Kind, double> rates;  // the highest, a second
  for (const uint32_t process : witnesses) {
    for (const JobProcess::Place& it : processes[process].places) {
      if (!it.synchronizing || !it.sequence || it.hosts != 1) continue;
      const Kind kind(it.type, it.ranks);
      uint64_t& last =
          last_of_hosts[kind].try_emplace(processes[process].host, *it.sequence).first->second;
      last = std::min(last, *it.sequence);
      doubts[kind] = std::max(doubts[kind], may_be_lost(it));
      const Duration timed_for = std::max(lead, processes[process].progress_at - it.first_at);
      rates[kind] = std::max(rates[kind], static_cast<double>(*it.sequence - it.first_sequence) /
                                              to_seconds(timed_for));
    }
  }
  std::map<uint32_t, std::string> behind;
  for (const auto& [kind, hosts] : last_of_hosts) {
    std::map<uint64_t, size_t> hosts_at;
    for (const auto& [host, last] : hosts) ++hosts_at[last];
    const auto [furthest, level] = *hosts_at.rbegin();
    if (level == hosts.size()) continue;
    if (level < 2) return std::nullopt;
    for (const auto& [host, last] : hosts) {
      if (furthest - last <= doubts[kind]) continue;
      if (static_cast<double>(furthest - last) > rates[kind] * to_seconds(lead))
        return std::nullopt;
      behind[host] = count_of(furthest - last, processes.names().name(kind.first));
    }
  }
  if (behind.size() != 1) return std::nullopt;
  return jobs::Culprit{{},
                       processes.names().name(behind.begin()->first),
                       fmt::format("holds its host {} behind all others", behind.begin()->second)};
}

jobs::JobFinding describe_hang(const JobProcesses& processes, const HangRoots& roots,
                               const std::optional<jobs::Culprit>& host, Duration silence) {
  jobs::JobFinding finding{.verdict = jobs::Verdict::kHang};
  std::vector<std::string> causes;
  causes.reserve(roots.size());
  for (const auto& [process, reason] : roots) {
    const jobs::Recording::Process it = processes.named(process);
    finding.culprits.push_back(
        {it.rank, it.host, it.rank ? reason : fmt::format("{} ({})", reason, it.name)});
    causes.push_back(fmt::format("{} {}", it.name, reason));
  }
  if (host) {
    finding.culprits.push_back(*host);
    causes.push_back(fmt::format("a process on {} {}", host->host, host->reason));
  }
  finding.summary = fmt::format("The job has completed nothing for {}{}.", format_duration(silence),
                                causes.empty() ? "" : ": " + list_of(causes, 3));
  finding.advice =
      causes.empty()
          ? "No rank stands out, so do not drain anything yet. Unless it is in its first long "
            "checkpoint, take flight recorder dumps and give them to `fabricscope job diagnose`."
          : "The other ranks are only waiting. Look at those processes, and at their hosts' GPUs "
            "and kernel logs, before the job is restarted.";
  return finding;
}

// Where no process is stopped or gone.
jobs::JobFinding describe_laggards(const JobProcesses& processes, const JobHosts& hosts,
                                   std::vector<uint32_t> witnesses, Duration lead,
                                   Duration silence) {
  // An agent that has restarted since may have missed a process's last operations.
  std::erase_if(witnesses, [&](uint32_t it) {
    return hosts.at(processes.host_of(it)).following_since > processes[it].progress_at;
  });
  const HangRoots roots = ranks_behind(processes, witnesses);
  if (roots.empty())
    return describe_hang(processes, {}, host_behind(processes, witnesses, lead), silence);
  if (!may_be_saving(processes, roots)) return describe_hang(processes, roots, {}, silence);
  std::vector<std::string> names;
  names.reserve(roots.size());
  for (const auto& [process, reason] : roots) names.push_back(processes.named(process).name);
  jobs::JobFinding finding = describe_hang(processes, {}, {}, silence);
  finding.evidence.push_back(fmt::format(
      "The last step has not ended on {}, as when a checkpoint is being written.", list_of(names)));
  return finding;
}

}  // namespace

void JobProgress::add(Time end, Time watched_since) {
  if (end <= at_) return;
  if (end - longest_since_ > options_.pauses_kept) {
    longest_ = {Duration(), longest_[0]};
    longest_since_ = end;
  }
  if (operations_ > 0)
    longest_[0] = std::max(longest_[0], end - std::max({at_, watched_since, halted_at_}));
  if (end - counted_at_ >= 1s) {
    ++operations_;
    counted_at_ = end;
  }
  at_ = end;
}

void JobProgress::judge(Time now, Time watched_since, Duration step, const JobProcesses& processes,
                        const JobHosts& hosts, LiveJob& job) {
  job.progress_at = at_;
  job.hang.reset();
  job.hang_is_certain = false;
  job.at_rest = is_job_at_rest(processes);
  if (job.at_rest) halted_at_ = now;
  const Time since = std::max(at_, watched_since);
  if (job.at_rest || !knows_rhythm() || now - since < options_.least_with_cause) return;

  // For how long each is known to have been silent. Agents report it all the while, until it exits.
  const auto silence_of = [&](uint32_t process) {
    const auto host = hosts.find(processes.host_of(process));
    if (host == hosts.end()) return Duration();
    const JobProcess& it = processes[process];
    return (it.is_over() ? now : it.reported_at) - std::max(since, host->second.following_since);
  };
  HangRoots roots;
  for (const uint32_t process : processes.active()) {
    const JobProcess& it = processes[process];
    const Duration lasted = std::min(now - it.state_since, silence_of(process));
    if (it.state == wire::ProcessReport::STATE_STOPPED && lasted >= options_.least_with_cause)
      roots[process] = "is stopped, by a signal or a debugger";
    if (it.state == wire::ProcessReport::STATE_EXITED &&
        lasted >= beyond_pauses(options_.least_with_cause))
      roots[process] = "has exited";
  }
  const Duration needed = roots.empty() ? allowed_silence() : options_.least_with_cause;
  std::vector<uint32_t> witnesses;
  std::set<std::string> unheard;
  for (const uint32_t process : processes.active()) {
    if (silence_of(process) >= needed) {
      witnesses.push_back(process);
    } else if (now - since >= needed + options_.least_with_cause) {
      unheard.insert(processes.host_of(process));
    }
  }
  if (2 * witnesses.size() <= processes.active().size()) return;
  // A cause explains why others are behind as well, as the later stages of a pipeline are.
  job.hang = roots.empty() ? describe_laggards(processes, hosts, witnesses, lead(step), now - at_)
                           : describe_hang(processes, roots, {}, now - at_);
  if (!roots.empty()) halted_at_ = now;
  job.hang_is_certain =
      !roots.empty() || (!job.hang->culprits.empty() && now - since >= options_.longest_checkpoint);
  if (!job.hang_is_certain && !job.hang->culprits.empty())
    job.hang->advice.insert(0, "Those behind may yet be writing a checkpoint. ");
  job.hang->evidence.push_back(
      fmt::format("Its last operation ended at {}. Its longest pause before that was {:.1f} s.",
                  format_time(at_), to_seconds(longest_pause())));
  if (!unheard.empty()) {
    job.hang->evidence.push_back(
        fmt::format("What has happened since on {} is not known. A host that is down hangs a job.",
                    list_of({unheard.begin(), unheard.end()})));
  }
  job.hang->coverage =
      fmt::format("Agents have watched {} of at least {} stay silent.",
                  format_count(witnesses.size()), count_of(processes.ranks(), "rank"));
}

}  // namespace fabricscope::analyzer
