#include "analyzer/live_jobs/job_processes.h"

#include <set>

#include <fmt/core.h>

namespace fabricscope::analyzer {

uint32_t JobProcesses::number_of(uint32_t host, uint32_t pid, uint32_t other) {
  const auto [it, fresh] =
      numbers_.try_emplace({host, pid, other}, static_cast<uint32_t>(processes_.size()));
  if (fresh) processes_.push_back({host, pid});
  return it->second;
}

uint32_t JobProcesses::take(const std::string& host, const wire::ProcessReport& report, Time at) {
  const uint32_t number =
      number_of(names_.number(host), report.pid(), report.pid() == 0 ? report.rank() : 0);
  JobProcess& process = processes_[number];
  if (report.has_rank()) process.rank = report.rank();
  if (at < process.reported_at) return number;
  process.reported_at = at;
  if (std::exchange(process.state, report.state()) != report.state()) process.state_since = at;
  return number;
}

JobProcess::Place& JobProcesses::place_of(uint32_t process, const wire::Timings& timings) {
  constexpr size_t kMostPlaces = 512;
  JobProcess& owner = processes_[process];
  const uint32_t group = names_.number(timings.group());
  const uint32_t type = names_.number(timings.type());
  std::optional<uint32_t> first_rank;
  for (JobProcess::Place& it : owner.places) {
    if (it.group != group) continue;
    if (it.type == type && it.rank == timings.rank()) return it;
    if (!first_rank) first_rank = it.rank;
  }
  const bool is_another = first_rank && *first_rank != timings.rank();
  const uint32_t member = is_another ? number_of(owner.host, owner.pid, ~timings.rank()) : process;
  if (are_steps(timings)) processes_[member].rank = timings.rank();
  const bool synchronizing =
      are_steps(timings) || (!timings.point_to_point() && jobs::synchronizes(timings.type()));
  if (owner.places.size() == kMostPlaces) owner.places.erase(owner.places.begin());
  ++places_;
  owner.places.push_back(
      {group, type, timings.rank(), timings.ranks(), timings.hosts(), synchronizing, member});
  return owner.places.back();
}

void JobProcesses::note_progress(uint32_t process, Time first_end, Time last_end) {
  Time& progress_at = processes_[process].progress_at;
  if (progress_at == Time()) newest_began_at_ = std::max(newest_began_at_, first_end);
  progress_at = std::max(progress_at, last_end);
}

void JobProcesses::note_identity(const std::string& host, uint32_t pid,
                                 const wire::LogEvent::Identity& identity) {
  if (pid == 0) return;
  Identity& known = identities_[{names_.number(host), pid}];
  if (identity.ranks() > known.ranks) known = {identity.ranks(), identity.rank()};
  if (identity.ranks() == known.ranks && known.rank != identity.rank()) known.rank.reset();
}

void JobProcesses::count_active(Time since, Time outlived, size_t job_hosts) {
  job_hosts_ = job_hosts;
  active_.clear();
  active_hosts_ = 0;
  largest_group_ = 0;
  std::vector<bool> counted;
  for (uint32_t number = 0; number < processes_.size(); ++number) {
    const JobProcess& it = processes_[number];
    const bool is_stopped = it.state == wire::ProcessReport::STATE_STOPPED;
    if (it.places.empty() || (is_stopped ? it.reported_at : it.progress_at) < since) continue;
    if (is_stopped && it.state_since < outlived) continue;
    if (it.is_over() && it.state_since < std::max(outlived, newest_began_at_)) continue;
    active_.push_back(number);
    for (const JobProcess::Place& place : it.places)
      largest_group_ = std::max(largest_group_, place.ranks);
    if (counted.size() <= it.host) counted.resize(size_t{it.host} + 1);
    active_hosts_ += counted[it.host] ? 0 : 1;
    counted[it.host] = true;
  }
}

jobs::Recording::Process JobProcesses::named(uint32_t process) const {
  const JobProcess& it = processes_[process];
  jobs::Recording::Process named{it.rank, host_of(process)};
  // Its rank in a group is its rank in the job only if the group holds the whole job.
  std::set<uint32_t> in_whole;
  for (const JobProcess::Place& place : it.places) {
    if (place.member == process && place.ranks == ranks() &&
        (place.hosts == 0 || place.hosts >= job_hosts_))
      in_whole.insert(place.rank);
  }
  const auto logged = identities_.find({it.host, it.pid});
  if (logged != identities_.end() && logged->second.rank && logged->second.ranks == ranks() &&
      active_hosts_ >= job_hosts_)
    in_whole.insert(*logged->second.rank);
  if (!named.rank && in_whole.size() == 1) named.rank = *in_whole.begin();
  named.name = named.rank ? fmt::format("rank {} on {}", *named.rank, named.host)
                          : fmt::format("pid {} on {}", it.pid, named.host);
  return named;
}

}  // namespace fabricscope::analyzer
