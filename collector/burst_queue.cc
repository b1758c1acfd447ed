#include "collector/burst_queue.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// By then the analyzer has asked again, knowing more.
constexpr Duration kBurstLapsesAfter = 1s;
// The fabric's budget is a tenth of its routine probes, or that of this many NICs if that is more.
constexpr uint64_t kRoutineProbesPerBurstProbe = 10;
constexpr uint64_t kFewestNicsAtFullBurst = 5;

}  // namespace

double BurstQueue::Backlog::at(Time now) const {
  return probes * std::clamp(1 - to_seconds(now - since), 0.0, 1.0);
}

uint32_t BurstQueue::Backlog::room(Time now, uint32_t rate) const {
  return static_cast<uint32_t>(std::max(rate - at(now), 0.0));
}

uint32_t BurstQueue::rate() const {
  if (per_nic_ == 0) return 0;
  return static_cast<uint32_t>(
      std::max(active_nics_ * routine_per_nic_ / kRoutineProbesPerBurstProbe,
               per_nic_ * kFewestNicsAtFullBurst));
}

bool BurstQueue::add(Time now, const Flow& flow, uint32_t probes) {
  Backlog& sender = sending_[flow.src()];
  Backlog& responder = answering_[flow.dst()];
  const uint32_t granted = std::min({probes, sender.room(now, per_nic_),
                                     responder.room(now, per_nic_), fabric_.room(now, rate())});
  totals_.granted += granted;
  totals_.clipped += probes - granted;
  if (granted == 0) return false;
  for (Backlog* backlog : {&sender, &responder, &fabric_}) backlog->add(now, granted);
  waiting_[topology_.owner(flow.src())].push_back({flow.id, granted, now});
  return true;
}

void BurstQueue::drop_lapsed(Time now, std::vector<Waiting>& bursts) {
  const auto fresh = std::find_if(bursts.begin(), bursts.end(), [&](const Waiting& burst) {
    return now - burst.since < kBurstLapsesAfter;
  });
  std::for_each(bursts.begin(), fresh, [&](const Waiting& it) { totals_.lapsed += it.probes; });
  bursts.erase(bursts.begin(), fresh);
}

std::vector<wire::Burst> BurstQueue::take(Time now, DeviceId host) {
  std::vector<wire::Burst> bursts;
  auto entry = waiting_.extract(host);
  if (!entry) return bursts;
  drop_lapsed(now, entry.mapped());
  for (const Waiting& waiting : entry.mapped()) {
    wire::Burst& burst = bursts.emplace_back();
    burst.set_flow(number(waiting.flow));
    burst.set_probes(waiting.probes);
  }
  return bursts;
}

void BurstQueue::expire(Time now) {
  for (auto& [host, bursts] : waiting_) drop_lapsed(now, bursts);
  std::erase_if(waiting_, [](const auto& entry) { return entry.second.empty(); });
  const auto is_sent = [&](const auto& entry) { return entry.second.at(now) == 0; };
  std::erase_if(sending_, is_sent);
  std::erase_if(answering_, is_sent);
}

}  // namespace fabricscope::collector
