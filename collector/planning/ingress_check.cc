#include "collector/planning/ingress_check.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace fabricscope::collector {
namespace {

// Chance does that once in 160,000.
constexpr double kNoCoincidenceNats = 12;
// Fewer could be one miscabled port, or a trace that straddled a change of routes.
constexpr uint32_t kFewestImpossible = 4;
constexpr double kImpossibleShare = 0.3;
constexpr size_t kHabitOfTheFabric = 2;

uint64_t pair_key(DeviceId from, DeviceId to) { return uint64_t{number(from)} << 32 | number(to); }

}  // namespace

IngressCheck::IngressCheck(const Topology& topology) : topology_(topology) {
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const LinkId link{id};
    if (topology.is_nic(from_port(link)) || topology.is_nic(to_port(link))) continue;
    ++parallel_cables_[pair_key(topology.from_device(link), topology.to_device(link))];
  }
  std::erase_if(parallel_cables_, [](const auto& entry) { return entry.second < 2; });
}

void IngressCheck::add_sender(std::span<const Leg* const> legs) {
  std::map<DeviceId, PortId> first_answers;
  for (const Leg* leg : legs) {
    for (size_t hop = 1; hop < leg->hops().size(); ++hop) {
      const TraceHop before = leg->hops()[hop - 1];
      const TraceHop here = leg->hops()[hop];
      if (!before || !here) continue;
      const DeviceId previous = topology_.owner(*before);
      const PortId port = *here;
      const auto cables = parallel_cables_.find(pair_key(previous, topology_.owner(port)));
      if (cables == parallel_cables_.end()) continue;
      Answers& answers = switches_[topology_.owner(port)];
      ++answers.count;
      if (topology_.owner(far_end(port)) != previous) ++answers.impossible;
      const auto [first, fresh] = first_answers.emplace(topology_.owner(port), port);
      answers.varied |= first->second != port;
      if (!fresh) answers.coincidence_nats += std::log(cables->second);
    }
  }
}

std::set<DeviceId> IngressCheck::vague_switches() const {
  std::set<DeviceId> vague;
  for (const auto& [device, answers] : switches_) {
    if ((!answers.varied && answers.coincidence_nats >= kNoCoincidenceNats) ||
        (answers.impossible >= kFewestImpossible &&
         answers.impossible >= kImpossibleShare * answers.count)) {
      vague.insert(device);
    }
  }
  if (vague.size() >= kHabitOfTheFabric) {
    for (const auto& [device, answers] : switches_) vague.insert(device);
  }
  return vague;
}

}  // namespace fabricscope::collector
