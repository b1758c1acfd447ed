#include "analyzer/probing/burst_plan.h"

#include <algorithm>

namespace fabricscope::analyzer {
namespace {

// A flow that went unanswered this lately is dark, and more probes would add nothing.
constexpr Duration kStillDarkFor = 4s;

// Enough legs that what they have in common is the suspect alone.
constexpr uint32_t kLegsPerSpread = 6;
// Each host that bursts reports every second, so the same few do for a while.
constexpr Duration kSameLegsFor = 10s;
constexpr size_t kLegsConsidered = 48;

}  // namespace

BurstPlan::BurstPlan(const Evidence& evidence) : evidence_(evidence), left_(whole_budget()) {}

uint32_t BurstPlan::planned(FlowSlot slot) const {
  const auto found = positions_.find(slot);
  return found == positions_.end() ? 0 : bursts_[found->second].second;
}

bool BurstPlan::is_usable(FlowSlot slot) const {
  const ProbedFlow& flow = evidence_.flows().flow(slot);
  const FlowLosses* losses = evidence_.flows().losses_of(slot);
  return !flow.retired() && evidence_.is_attended(flow.src()) &&
         evidence_.is_attended(flow.dst()) &&
         (losses == nullptr || evidence_.now() - losses->dark_at() > kStillDarkFor);
}

uint32_t BurstPlan::add(FlowSlot slot, uint32_t probes) {
  if (!is_usable(slot)) return 0;
  const ProbedFlow& flow = evidence_.flows().flow(slot);
  uint32_t& sends = loads_[0][flow.src()];
  uint32_t& answers = loads_[1][flow.dst()];
  probes = std::min(
      {probes, left_, evidence_.last_tick().burst_rate_per_nic() - std::max(sends, answers)});
  if (probes < kSmallestBurst) return 0;
  sends += probes;
  answers += probes;
  left_ -= probes;
  const auto [position, fresh] = positions_.try_emplace(slot, bursts_.size());
  if (fresh) bursts_.emplace_back(slot, 0);
  bursts_[position->second].second += probes;
  return probes;
}

void BurstPlan::spread(std::vector<Crossing> legs, uint32_t probes,
                       const std::function<int(LegId)>& cost,
                       const std::function<void(FlowSlot, uint32_t)>& visit) {
  const auto turn = static_cast<uint64_t>(evidence_.now().time_since_epoch() / kSameLegsFor);
  const auto luck = [&](LegId leg) {
    const uint64_t mixed = (index(leg) + turn * 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
    return (mixed ^ mixed >> 31) * 0x94d049bb133111eb;
  };
  const auto considered =
      legs.begin() + static_cast<ptrdiff_t>(std::min(legs.size(), kLegsConsidered));
  std::partial_sort(legs.begin(), considered, legs.end(),
                    [&](const Crossing& a, const Crossing& b) {
                      return std::pair(-a.share, luck(a.leg)) < std::pair(-b.share, luck(b.leg));
                    });
  for (auto it = legs.begin(); it != considered; ++it) {
    prefetch(evidence_.legs().path(it->leg));
    prefetch(evidence_.flows().flow(it->leg));
  }
  std::vector<std::tuple<float, int, size_t>> ranked;
  for (auto it = legs.begin(); it != considered; ++it) {
    ranked.emplace_back(-it->share, cost(it->leg), it - legs.begin());
  }
  std::sort(ranked.begin(), ranked.end());
  const uint32_t each = std::max(probes / kLegsPerSpread, kSmallestBurst);
  for (const auto& [share, its_cost, position] : ranked) {
    if (std::min(probes, left_) < kSmallestBurst) break;
    const FlowSlot slot = slot_of(legs[position].leg);
    const uint32_t granted = add(slot, std::min(each, probes));
    probes -= granted;
    if (granted > 0) visit(slot, granted);
  }
}

void BurstPlan::write_to(wire::ProbeRequest& request) const {
  for (const auto& [slot, probes] : bursts_) {
    wire::Burst& burst = *request.add_bursts();
    burst.set_flow(number(evidence_.flows().flow(slot).id));
    burst.set_probes(probes);
  }
}

}  // namespace fabricscope::analyzer
