#include "analyzer/localize/proof.h"

#include <algorithm>

#include "analyzer/localize/episode.h"

namespace fabricscope::analyzer {
namespace {

constexpr double kMostlyLost = 0.5;
// A contest's stretch may begin this much after the loss did.
constexpr Duration kLeadIn = 2s;

// Each link is a suspect alone, and about once more as part of a cable, a NIC or a device.
SequentialTest::Field field_of(const Evidence& evidence) {
  const double links = std::max(1U, evidence.topology().link_count());
  const double crossings = evidence.totals().crossings / (Evidence::kWindow / Series::kSlot);
  // A young log has filled only part of the window.
  const double routine = 4 * static_cast<double>(evidence.legs().count()) * evidence.pace() *
                         to_seconds(Series::kSlot);
  return {.components = 2 * links, .probes_per_slot = 2 * std::max(crossings, routine) / links};
}

}  // namespace

Proof::Proof(const Evidence& evidence, const LiveLosses& losses, const ProofOptions& options)
    : evidence_(evidence),
      losses_(losses),
      options_(options),
      test_(field_of(evidence), options.test) {}

bool Proof::has_two_witnesses(std::span<const LegId> lossy) const {
  const FlowTable& flows = evidence_.flows();
  const auto tuple_of = [&](LegId leg) {
    return std::tuple(flows.sender(leg), flows.receiver(leg), flows.state(leg).source_port);
  };
  return std::any_of(lossy.begin(), lossy.end(), [&](LegId it) {
    return slot_of(it) != slot_of(lossy[0]) && tuple_of(it) != tuple_of(lossy[0]);
  });
}

// A passing clump on the other direction of a faulty link does not make it a faulty cable.
bool Proof::each_direction_lasts(const Dossier& winner, const Stretch& stretch) const {
  const Component& cable = winner.likeliest();
  if (cable.kind != Component::Kind::kCable) return true;
  const std::vector<LegId> lossy = winner.lossy();
  for (const LinkId link : {LinkId{cable.id}, opposite(LinkId{cable.id})}) {
    SlotMask slots;
    for (const LegId leg : lossy) {
      if (evidence_.routes().share(evidence_.legs().path(leg), link) == 0) continue;
      losses_.each_loss(leg, [&](const Loss& loss) {
        if (loss.sent_at >= stretch.whole.from - kLeadIn)
          slots.set(losses_.grid().slot_of(loss.sent_at));
      });
    }
    if (slots.count() < HotPlaces::kFewestSlots) return false;
  }
  return true;
}

bool Proof::is_behind_a_queue(std::span<const LegId> legs, const Series& series) const {
  Tally queued;
  for (const LegId leg : legs) {
    losses_.each_loss(leg, [&](const Loss& loss) {
      if (series.slots[series.slot_of(loss.sent_at)].lost > 0)
        queued += {1, loss.behind_a_queue ? 1.0 : 0.0};
    });
  }
  return queued.ratio() >= options_.queued_share;
}

bool Proof::proves(LocatedFault& winner, Series series, const Stretch& placed_by) const {
  if (!each_direction_lasts(winner, placed_by)) return false;
  const Dossier::Pool pool = winner.pool(evidence_.legs());
  SequentialTest::Legs tested{
      winner.background * (pool.links + options_.suspect_allowance * pool.share), winner.background,
      pool.share};

  for (const Interval& hole : placed_by.holes) series.clear(hole);
  const auto episode = latest_episode(series, tested.healthy_ratio);
  if (!episode || episode->last_loss < losses_.current_slot()) return false;
  std::fill_n(series.slots.begin(), series.slot_of(placed_by.whole.from - kLeadIn), Tally());
  winner.behind_a_queue = is_behind_a_queue(pool.legs, series);
  if (winner.behind_a_queue) tested.fewest_slots = options_.fewest_slots_behind_a_queue;

  auto began = test_.steady(series, episode->first, episode->last_loss, tested);
  size_t counted_from = std::max(began.value_or(0), episode->steady_from);
  if (!began) {
    // Among a device's many links, some healthy one has always had a clump of late. And a black
    // hole that has been repaired would pass with the next stray loss, as partial loss.
    if (!winner.likeliest().is_device() && pool.counts.ratio() < kMostlyLost)
      began = test_.recurring(series, episode->last_loss, tested);
    if (!began) return false;
    counted_from = *began;
  }
  const Interval span = losses_.interval_of(*began, episode->last_loss);
  winner.seen = {span.to, span.from};
  for (const LegId leg : pool.legs) {
    losses_.each_loss(leg, [&](const Loss& loss) {
      if (!span.contains(loss.sent_at)) return;
      winner.seen = {std::min(winner.seen.from, loss.sent_at),
                     std::max(winner.seen.to, loss.sent_at)};
    });
  }
  winner.counted = losses_.interval_of(counted_from, episode->last);
  recount(winner, pool.counts.ratio());
  return has_two_witnesses(winner.lossy());
}

void Proof::recount(LocatedFault& fault, double pooled_ratio) const {
  Interval& counted = fault.counted;
  counted.to = std::min(counted.to, evidence_.now());
  // Each flow meets either edge of heavy loss up to a probe's interval late, and the deliveries in
  // between are enough to make a short black hole look like partial loss.
  const Duration edge = std::max<Duration>(700ms, from_seconds(1 / evidence_.pace()));
  const Time from = std::max(counted.from, fault.seen.from);
  if (pooled_ratio >= kMostlyLost && fault.seen.to - from > 3 * edge) {
    counted = {from + edge, fault.seen.to - edge};
  }
  const LiveLosses::View view(losses_, {counted});
  fault.witnesses = witnesses_to(view, fault.likeliest());
  // All counts that are shown must be of the same period.
  std::erase_if(fault.witnesses, [&](const Dossier::Witness& it) {
    return losses_.counted_from(it.leg) > counted.from;
  });
  add_alternatives(view, fault);
}

}  // namespace fabricscope::analyzer
