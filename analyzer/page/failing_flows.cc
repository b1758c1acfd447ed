#include "analyzer/page/failing_flows.h"

#include <algorithm>

namespace fabricscope::page {
namespace {

using analyzer::LegId;

// No more components are added once this many legs have been found.
constexpr size_t kEnoughLegs = 50'000;
// Of the lossy legs, and again of the clean ones.
constexpr size_t kMostInSeries = 500;

// Returns whether some were left to be stood for by others.
bool add_sample(const analyzer::FlowTable& flows, const std::vector<LegId>& legs,
                analyzer::Series& series) {
  const size_t taken = std::min(legs.size(), kMostInSeries);
  analyzer::Series part = series;
  std::ranges::fill(part.slots, analyzer::Tally());
  for (size_t at = 0; at < taken; ++at) flows.add_to(part, legs[at * legs.size() / taken]);
  const double weight =
      static_cast<double>(legs.size()) / std::max(1.0, static_cast<double>(taken));
  for (size_t slot = 0; slot < part.slots.size(); ++slot)
    series.slots[slot] += {part.slots[slot].sent * weight, part.slots[slot].lost * weight};
  return taken < legs.size();
}

double added_ns(const analyzer::FlowTable& flows, LegId leg) {
  const auto* current = flows.current(analyzer::slot_of(leg));
  if (current == nullptr || !current->round_trip.slow()) return 0;
  return static_cast<double>(current->round_trip.latest_ns()) - current->round_trip.baseline_ns();
}

}  // namespace

FlowsAcross find_flows_across(const analyzer::Evidence& evidence,
                              std::span<const analyzer::Component> components,
                              analyzer::Interval period, bool slow_is_failing) {
  std::vector<LegId> legs;
  std::vector<LegId> possible;
  for (const analyzer::Component& component : components) {
    if (legs.size() + possible.size() >= kEnoughLegs) break;
    for (const analyzer::Crossing& it : component.crossings(evidence.legs()))
      (it.share == 1 ? legs : possible).push_back(it.leg);
  }
  FlowsAcross found{.uncertain = legs.empty() && !possible.empty(),
                    .series = analyzer::Series(evidence.window())};
  if (found.uncertain) legs = std::move(possible);
  std::ranges::sort(legs);
  legs.erase(std::unique(legs.begin(), legs.end()), legs.end());
  found.legs = static_cast<uint32_t>(legs.size());

  const analyzer::FlowTable& flows = evidence.flows();
  std::vector<LegId> lossy;
  std::vector<LegId> clean;
  for (const LegId leg : legs) {
    (flows.may_be_lossy(leg) ? lossy : clean).push_back(leg);
    FailingLeg it{.leg = leg, .added_ns = slow_is_failing ? added_ns(flows, leg) : 0};
    flows.each_loss(
        leg, [&](const analyzer::Loss& loss) { it.lost += period.contains(loss.sent_at) ? 1 : 0; });
    if (it.lost > 0 || it.added_ns > 0) found.failing.push_back(it);
  }
  std::ranges::stable_sort(found.failing, std::greater(),
                           [](const FailingLeg& it) { return std::pair(it.lost, it.added_ns); });
  for (const auto* kind : {&lossy, &clean}) found.sampled |= add_sample(flows, *kind, found.series);
  return found;
}

}  // namespace fabricscope::page
