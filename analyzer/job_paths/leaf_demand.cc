#include "analyzer/job_paths/leaf_demand.h"

#include "analyzer/live_jobs/job_book.h"

namespace fabricscope::analyzer {
namespace {

// In its leaf's uplinks; 1 where a speed is not known.
double rate_of_nic(const Topology& topology, PortId nic) {
  for (const PortId port : topology.device(topology.owner(far_end(nic))).ports) {
    if (topology.is_nic(far_end(port))) continue;
    const auto own = topology.speed_gbps(nic);
    const auto uplink = topology.speed_gbps(port);
    return own && uplink ? *own / *uplink : 1;
  }
  return 1;
}

}  // namespace

JobDemand demand_of_jobs(const Evidence& evidence, const circuits::Pods& pods,
                         const RunningFlows& flows) {
  const Topology& topology = evidence.topology();
  const auto leaf_of_nic = [&](PortId nic) {
    return pods.leaf_number(topology.owner(far_end(nic)));
  };
  JobDemand demand;
  std::map<PortId, std::set<PortId>> peers;
  flows.each([&](const RunningFlow& it) {
    peers[it.header.src].insert(it.header.dst);
    const auto from = leaf_of_nic(it.header.src);
    const auto to = leaf_of_nic(it.header.dst);
    if (!from || !to || from == to) return;
    for (const uint32_t leaf : {*from, *to}) demand.jobs[leaf].insert(*it.job);
  });
  circuits::Traffic directed;
  for (const auto& [nic, others] : peers) {
    const auto from = leaf_of_nic(nic);
    const double part = rate_of_nic(topology, nic) / static_cast<double>(others.size());
    for (const PortId other : others) {
      if (const auto to = leaf_of_nic(other); from && to && from != to)
        directed[{*from, *to}] += part;
    }
  }
  for (const auto& [leaves, links] : directed) {
    double& both = demand.traffic[std::minmax(leaves.first, leaves.second)];
    both = std::max(both, links);
  }
  for (const auto& [id, job] : evidence.jobs().jobs()) {
    if (!job.has_ended() && !job.declared.suspended() && job.hosts.size() > 1 &&
        flows.of(id).empty())
      demand.unknown_jobs.push_back(id);
  }
  return demand;
}

}  // namespace fabricscope::analyzer
