#include "tests/sim/storm.h"

#include <deque>

namespace fabricscope::sim {
namespace {

constexpr double kLateProbeShare = 0.03;
constexpr Duration kWaitBehindPauses = 2ms;
constexpr double kReliefPerStep = 0.01;

}  // namespace

void Storm::stall(LinkId link, double share) {
  sim_.counters().set_paused(link, share);
  sim_.counters().set_load(link, (1 - share) * Counters::kUsualLoad);
  stalled_.insert(link);
  faults_.push_back(
      sim_.inject({.at = Place::link(link), .loss = share == 1 ? 1 : kLateProbeShare}));
  faults_.push_back(sim_.inject(
      {.kind = FaultKind::kLatency, .at = Place::link(link), .delay = kWaitBehindPauses}));
}

void Storm::back_up_to(DeviceId origin, double share) {
  const Topology& topology = sim_.topology();
  std::map<DeviceId, int> steps{{origin, 0}};
  for (std::deque<DeviceId> next{origin}; !next.empty(); next.pop_front()) {
    const int here = steps[next.front()];
    for (const PortId into : topology.device(next.front()).ports) {
      const DeviceId sender = topology.owner(far_end(into));
      const bool from_host = topology.is_nic(far_end(into));
      if (!from_host && steps.emplace(sender, here + 1).second) next.push_back(sender);
      if (from_host ? !stalled_.contains(link_from(into)) : steps[sender] > here)
        stall(link_into(into), share - kReliefPerStep * here);
    }
  }
}

void Storm::start_at(PortId nic, double share) {
  stall(link_into(nic), share);
  back_up_to(sim_.topology().owner(far_end(nic)), share);
}

void Storm::end() {
  for (const FaultId fault : std::exchange(faults_, {})) sim_.heal(fault);
  for (const LinkId link : std::exchange(stalled_, {})) {
    sim_.counters().set_paused(link, 0);
    sim_.counters().set_load(link, Counters::kUsualLoad);
  }
}

}  // namespace fabricscope::sim
