#include "analyzer/job_paths/running_flows.h"

#include "analyzer/job_paths/connections.h"
#include "analyzer/live_jobs/job_book.h"

namespace fabricscope::analyzer {
namespace {

bool is_sending(const LiveJob& job) {
  return !job.has_ended() && !job.declared.suspended() &&
         !(job.queue_pairs.empty() && job.declared.flows().empty());
}

std::vector<RunningFlow> flows_sent_by(const Evidence& evidence, const LiveJob& job,
                                       const std::string* id) {
  const JobConnections connections = find_connections(evidence, job);
  std::vector<RunningFlow> flows;
  for (const JobConnection& it : connections.matched) {
    flows.push_back({{it.src, it.dst, it.port}, id, connections.declared});
    if (!connections.declared) flows.push_back({{it.dst, it.src, it.port}, id});
  }
  std::sort(flows.begin(), flows.end(),
            [](const RunningFlow& a, const RunningFlow& b) { return a.header < b.header; });
  return flows;
}

}  // namespace

void RunningFlows::update(const Evidence& evidence) {
  if (generation_ != evidence.generation()) *this = {};
  generation_ = evidence.generation();
  const auto& live = evidence.jobs().jobs();
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto known = next++;
    const auto job = live.find(known->first);
    if (job != live.end() && is_sending(job->second) &&
        job->second.changes == known->second.changes)
      continue;
    unlist(known->second);
    jobs_.erase(known);
  }
  for (const auto& [id, job] : live) {
    if (!is_sending(job) || jobs_.contains(id)) continue;
    auto& [own_id, entry] = *jobs_.emplace(id, Job{job.changes}).first;
    entry.flows = flows_sent_by(evidence, job, &own_id);
    for (const RunningFlow& flow : entry.flows) {
      by_sender_[flow.header.src].push_back(flow);
      by_receiver_[flow.header.dst].push_back(flow);
    }
  }
}

void RunningFlows::unlist(const Job& job) {
  for (const RunningFlow& flow : job.flows) {
    const auto is_its = [&](const RunningFlow& it) { return it.job == flow.job; };
    std::erase_if(by_sender_[flow.header.src], is_its);
    std::erase_if(by_receiver_[flow.header.dst], is_its);
  }
}

std::span<const RunningFlow> RunningFlows::listed(const ByNic& flows, PortId nic) {
  const auto found = flows.find(nic);
  return found == flows.end() ? std::span<const RunningFlow>() : found->second;
}

std::span<const RunningFlow> RunningFlows::of(const std::string& job) const {
  const auto found = jobs_.find(job);
  return found == jobs_.end() ? std::span<const RunningFlow>() : found->second.flows;
}

}  // namespace fabricscope::analyzer
