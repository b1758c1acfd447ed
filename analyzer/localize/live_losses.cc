#include "analyzer/localize/live_losses.h"

#include <algorithm>

namespace fabricscope::analyzer {
namespace {

static_assert(Evidence::kWindow / Series::kSlot + 4 < SlotMask::kSlots);

constexpr uint32_t kMostLossesPerSlot = 4;

}  // namespace

LiveLosses::LiveLosses(const Evidence& evidence)
    : flows_(evidence.flows()),
      grid_({evidence.window().from, evidence.now() + Series::kSlot}),
      current_slot_(grid_.slot_of(evidence.now() - HotPlaces::kCurrentFor)),
      set_aside_(legs().size()) {}

void LiveLosses::set_aside(const KnownFault& fault) {
  if (fault.until < grid_.start) return;
  for (const Crossing& it : fault.component.crossings(legs())) {
    if (it.share < 1 && !fault.has_twins && !flows_.may_be_lossy(it.leg)) continue;
    if (fault.until == Time::max()) {
      set_aside_[index(it.leg)] = true;
    } else {
      Time& from = counted_from_[it.leg];
      from = std::max(from, grid_.start_of(grid_.slot_of(fault.until) + 1));
    }
  }
}

void LiveLosses::bring_all_back() {
  set_aside_.assign(legs().size(), false);
  counted_from_.clear();
}

Time LiveLosses::counted_from(LegId leg) const {
  if (is_set_aside(leg)) return Time::max();
  const auto found = counted_from_.find(leg);
  return found == counted_from_.end() ? grid_.start : found->second;
}

LiveLosses::Sum LiveLosses::sum_of(LegId leg) const {
  if (!flows_.may_be_lossy(leg) || is_set_aside(leg)) return {};
  Sum& sum = sums_[leg];
  if (sum.from == counted_from(leg)) return sum;
  sum = {counted_from(leg)};
  each_loss(leg, [&](const Loss& loss) {
    sum.slots.set(grid_.slot_of(loss.sent_at));
    ++sum.lost;
  });
  return sum;
}

void LiveLosses::add_if_lossy(LegId leg, std::vector<LossyLeg>& lossy) const {
  if (!flows_.may_be_lossy(leg)) return;
  const Sum sum = sum_of(leg);
  if (sum.lost > 0)
    lossy.push_back({leg, std::min(sum.lost, kMostLossesPerSlot * sum.slots.count())});
}

std::vector<LossyLeg> LiveLosses::lossy_legs(uint32_t stride) const {
  std::vector<LossyLeg> lossy;
  for (const auto& entry : flows_.losses()) {
    if (number(entry.first) % stride != 0) continue;
    for (const Direction direction : kDirections) {
      add_if_lossy(leg_of(entry.first, direction), lossy);
    }
  }
  return lossy;
}

LossPlace LiveLosses::place(const Component& component) const {
  LossPlace place{component};
  for (const LegId leg : component.certain_legs(legs())) add_if_lossy(leg, place.lossy);
  for (const LossyLeg& it : place.lossy) place.lost += it.lost;
  return place;
}

Series LiveLosses::series_of(std::span<const LegId> legs, size_t most_clean) const {
  Series series = grid_;
  const size_t stride = std::max<size_t>(1, legs.size() / std::max<size_t>(1, most_clean));
  for (size_t at = 0; at < legs.size(); ++at) {
    const bool lossy = flows_.may_be_lossy(legs[at]);
    if (is_set_aside(legs[at]) || (!lossy && at % stride != 0)) continue;
    flows_.add_to(series, legs[at], counted_from(legs[at]),
                  lossy ? 1 : static_cast<double>(stride));
  }
  return series;
}

Tally LiveLosses::View::tally(LegId leg) const {
  const Time from = losses_.counted_from(leg);
  const auto within = [&](Interval interval) {
    if (from > interval.to) return Tally();
    return losses_.flows_.tally(leg, {std::max(interval.from, from), interval.to});
  };
  Tally tally = within(stretch_.whole);
  for (const Interval& hole : stretch_.holes) {
    const Tally out = within(hole);
    tally.lost -= out.lost;
    tally.sent = std::max(tally.sent - out.sent, tally.lost);
  }
  return tally;
}

}  // namespace fabricscope::analyzer
