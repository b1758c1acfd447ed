#include "collector/planning/ingress_check.h"

#include <algorithm>
#include <cmath>

namespace fabricscope::collector {
namespace {

// Chance does that once in 160,000.
constexpr double kNoCoincidenceNats = 12;
// Fewer could be one miscabled port, or a trace that straddled a change of routes.
constexpr uint32_t kFewestImpossible = 4;
constexpr double kImpossibleShare = 0.3;
constexpr size_t kHabitOfTheFabric = 2;

}  // namespace

size_t IngressCheck::cables_between(DeviceId from, DeviceId to) {
  const auto [entry, fresh] = cables_.try_emplace({from, to});
  if (fresh) {
    const std::vector<PortId>& ports = topology_.device(from).ports;
    entry->second = std::count_if(ports.begin(), ports.end(), [&](PortId port) {
      return topology_.owner(far_end(port)) == to;
    });
  }
  return entry->second;
}

void IngressCheck::add(const Leg& leg) {
  for (size_t hop = 1; hop < leg.hops.size(); ++hop) {
    if (!leg.hops[hop - 1] || !leg.hops[hop]) continue;
    const DeviceId previous = topology_.owner(*leg.hops[hop - 1]);
    const PortId port = *leg.hops[hop];
    const size_t cables = cables_between(previous, topology_.owner(port));
    // With one cable the switch names the link, whatever port it answers from.
    if (cables < 2) continue;
    Answers& answers = switches_[topology_.owner(port)];
    ++answers.count;
    if (topology_.owner(far_end(port)) != previous) ++answers.impossible;
    const auto [first, fresh] = answers.by_sender.emplace(leg.from, port);
    answers.varied |= first->second != port;
    if (!fresh) answers.coincidence_nats += std::log(cables);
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
