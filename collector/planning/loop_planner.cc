#include "collector/planning/loop_planner.h"

#include <algorithm>

namespace fabricscope::collector {

std::vector<LoopPlanner::Uplink> LoopPlanner::assign(DeviceId leaf) const {
  const Topology& topology = pool_.topology();
  std::vector<PortId> nics;
  std::vector<Uplink> uplinks;
  for (const PortId port : topology.device(leaf).ports) {
    if (!planes_.can_loop(port)) continue;
    if (topology.is_nic(far_end(port))) {
      nics.push_back(far_end(port));
    } else {
      uplinks.push_back({port});
    }
  }
  for (size_t at = 0; at < uplinks.size(); ++at) {
    auto& [first, second] = uplinks[at].nics;
    const auto next_active = [&](size_t from, std::optional<PortId> taken) {
      for (size_t step = 0; step < nics.size(); ++step) {
        const PortId nic = nics[(from + step) % nics.size()];
        if (pool_.has(nic) && nic != taken) return std::optional(nic);
      }
      return std::optional<PortId>();
    };
    const size_t place = at * nics.size() / uplinks.size();
    first = next_active(place, std::nullopt);
    // Far from the first, so that it is seldom on the same host.
    second = next_active(place + nics.size() / 2, first);
  }
  return uplinks;
}

std::set<DeviceId> LoopPlanner::review(const std::map<DeviceId, ActiveNics>& hosts) {
  std::set<DeviceId> changed;
  if (planes_.count() == 0) return changed;
  const Topology& topology = pool_.topology();
  is_looping_.resize(topology.link_count());
  std::set<DeviceId> leaves;
  for (const auto& [host, active] : hosts) {
    for (const PortId nic : topology.device(host).ports) {
      const bool loops = pool_.has(nic) && planes_.can_loop(nic);
      if (is_looping_[index(nic)] == loops) continue;
      is_looping_[index(nic)] = loops;
      changed.insert(host);
      leaves.insert(pool_.leaf(nic));
    }
  }
  for (const DeviceId leaf : leaves) {
    const std::vector<Uplink> now = assign(leaf);
    std::vector<Uplink> before = std::exchange(uplinks_[leaf], now);
    before.resize(now.size());
    for (size_t at = 0; at < now.size(); ++at) {
      if (before[at] == now[at]) continue;
      for (const auto& nic :
           {before[at].nics[0], before[at].nics[1], now[at].nics[0], now[at].nics[1]}) {
        if (nic) changed.insert(topology.owner(*nic));
      }
    }
  }
  return changed;
}

void LoopPlanner::write(DeviceId host, wire::Plan& plan) const {
  const std::vector<PortId>& nics = pool_.topology().device(host).ports;
  for (uint32_t position = 0; !is_looping_.empty() && position < nics.size(); ++position) {
    const PortId nic = nics[position];
    if (!is_looping_[index(nic)]) continue;
    wire::Plan::Loops& loops = *plan.add_loops();
    loops.set_port(position);
    loops.set_nic(number(nic));
    loops.set_home(planes_.home_of(nic).bytes());
    loops.add_paths(planes_.path_to(nic).bytes());
    for (const Uplink& it : uplinks_.at(pool_.leaf(nic))) {
      if (it.nics[0] != nic && it.nics[1] != nic) continue;
      loops.add_uplinks(number(it.port));
      loops.add_paths(planes_.path_to(nic, it.port, far_end(it.port)).bytes());
    }
    // A NIC that stands in for many absent ones keeps to its budget.
    const Duration within_budget = Duration(1s) * loops.paths_size() / probes_.loop_rate_per_nic;
    loops.set_interval_us(
        static_cast<uint32_t>(std::max(probes_.loop_interval, within_budget).count()));
  }
}

}  // namespace fabricscope::collector
