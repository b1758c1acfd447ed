#include "analyzer/probing/suspicion.h"

#include "analyzer/localize/distributions.h"

namespace fabricscope::analyzer {
namespace {

// A cleaner fabric is taken to be this clean, so one stray loss costs about 25,000 probes at most.
constexpr double kCleanestBackground = 1e-6;
constexpr double kFaintestTimesBackground = 7;
// A spot is dropped when its odds are back within this of any link's.
constexpr float kColdBelow = 2.5;
// Odds stop here, so that clearing a spot never takes over 120,000 probes.
constexpr double kMostOdds = 2e5;
// Of a clump of losses in one round on a healthy leg.
constexpr double kClumpChance = 3e-3;
// In ticks: how long a passing clump takes to be reported, how long a lead stays on offer
// when it gets no probes, and how often the cold ones are cleared out.
constexpr uint32_t kRoundTicks = 4;
constexpr uint32_t kPatience = 20;
constexpr uint32_t kClearEvery = 30;

template <class Visit>
void each_spot(const LegTable& legs, LegId leg, Visit visit) {
  using Spot = Suspicion::Spot;
  legs.path(leg).each_step(
      legs.topology(),
      [&](LinkId link) {
        visit(Spot{Spot::kLink, number(link)});
      },
      [&](DeviceId from, DeviceId to) {
        visit(Spot{Spot::kOutOf, number(from)});
        visit(Spot{Spot::kInto, number(to)});
      });
}

size_t legs_at(const LegTable& table, Suspicion::Spot spot) {
  if (spot.kind == Suspicion::Spot::kLink) return table.on(LinkId{spot.id}).size();
  const DeviceId device{spot.id};
  return (spot.kind == Suspicion::Spot::kOutOf ? table.gaps_from(device) : table.gaps_to(device))
      .size();
}

}  // namespace

std::vector<Crossing> Suspicion::Spot::legs(const LegTable& table) const {
  std::vector<Crossing> found;
  if (kind == kLink) {
    for (const LegId leg : table.on(LinkId{id})) found.push_back({leg, 1});
    return found;
  }
  for (const LegTable::Open& it :
       kind == kOutOf ? table.gaps_from(DeviceId{id}) : table.gaps_to(DeviceId{id})) {
    found.push_back({it.leg, 1});
  }
  return found;
}

void Suspicion::count_routine(Entry& entry) const {
  entry.sent += entry.routine * static_cast<float>(tick_ - std::exchange(entry.counted_at, tick_));
}

// Several losses in one round speak for a high ratio or a passing clump, and not for a faint fault.
Suspicion::Odds Suspicion::odds_of(const Entry& entry) const {
  Odds odds = entry.odds;
  if (entry.lost == 0) {
    if (entry.sent == 0) return odds;
    // New faults keep them from falling below 1.
    for (size_t at = faintest_; at < kRatios.size(); ++at) {
      odds[at] = 1 + (odds[at] - 1) * std::exp(static_cast<float>(-kRatios[at]) * entry.sent);
    }
    return odds;
  }
  const double lost = entry.lost;
  const double sent = std::max<double>(entry.sent, lost);
  const double healthy = sent * background_ * entry.links;
  const double clump = lost > 1 ? kClumpChance * clump_probability(lost) : 0;
  const double if_healthy = std::exp(log_poisson(lost, healthy)) + clump;
  for (size_t at = faintest_; at < kRatios.size(); ++at) {
    const double mean = sent * kRatios[at] + healthy;
    // Each ratio but the faintest stands for those around it, and the highest for all above.
    double if_faulty = std::exp(at == 0 ? log_poisson(lost, mean) : log_geometric(lost, mean));
    if (at + 1 == kRatios.size() && lost > std::max(mean, 1.0)) if_faulty = clump_probability(lost);
    odds[at] =
        static_cast<float>(std::clamp(odds[at] * (if_faulty + clump) / if_healthy, 1.0, kMostOdds));
  }
  return odds;
}

// Takes the probes so far into the odds, unless their round may go on.
void Suspicion::settle(Entry& entry) const {
  if (entry.lost > 0 && tick_ - entry.round_at < kRoundTicks) return;
  entry.odds = odds_of(entry);
  entry.sent = 0;
  entry.lost = 0;
}

void Suspicion::blame(Entry& entry, LegId leg, uint32_t links) {
  if (entry.lost > 0) settle(entry);
  if (entry.lost == 0) {
    // A burst's losses are reported up to two ticks after it was asked for.
    const float lately =
        entry.routine + static_cast<float>(std::max(entry.probed[0], entry.probed[1]));
    entry.sent = std::max(0.0F, entry.sent - lately);
    settle(entry);
    entry.sent = lately;
    entry.round_at = tick_;
    ++entry.rounds;
  }
  ++entry.lost;
  if (std::exchange(entry.lost_at, tick_) != tick_) ++entry.sightings;
  entry.attended_at = tick_;
  entry.witness = leg;
  entry.links = static_cast<uint8_t>(links);
  if (!std::exchange(entry.awake, true)) awake_.push_back(entry.spot.key());
}

// A loss is no lead to the other links of its leg when one of them is losing far more.
void Suspicion::take_losses(const Evidence& evidence, const std::vector<LegId>& losses) {
  const LegTable& legs = evidence.legs();
  for (const LegId leg : losses) {
    each_spot(legs, leg, [&](Spot spot) {
      Entry& entry = entries_[spot.key()];
      if (entry.fresh++ > 0) return;
      count_routine(entry);
      entry.spot = spot;
      entry.routine =
          static_cast<float>(static_cast<double>(legs_at(legs, spot)) * evidence.pace());
    });
  }
  std::vector<std::pair<Entry*, LegId>> blamed;
  const auto weight = [](const Entry& it) {
    return it.fresh + it.lost + (it.rounds > 2 ? it.rounds : 0);
  };
  for (const LegId leg : losses) {
    uint32_t most = 0;
    each_spot(legs, leg,
              [&](Spot spot) { most = std::max(most, weight(entries_.at(spot.key()))); });
    each_spot(legs, leg, [&](Spot spot) {
      Entry& entry = entries_.at(spot.key());
      if (2 * weight(entry) > most) blamed.emplace_back(&entry, leg);
    });
  }
  for (const LegId leg : losses) {
    each_spot(legs, leg, [&](Spot spot) { entries_.at(spot.key()).fresh = 0; });
  }
  for (const auto& [entry, leg] : blamed) blame(*entry, leg, legs.path(leg).length());
}

Suspicion::Lead Suspicion::lead_of(const Entry& entry) const {
  Lead lead{.spot = entry.spot,
            .witness = entry.witness,
            .sightings = entry.sightings,
            .rounds = entry.rounds,
            .losing = entry.lost_at == tick_ ? entry.lost : 0};
  const Odds odds = odds_of(entry);
  for (size_t at = faintest_; at < kRatios.size(); ++at) {
    if (odds[at] < kColdBelow) continue;
    lead.promise += odds[at];
    lead.loss_ratio += odds[at] * kRatios[at];
  }
  if (lead.promise > 0) lead.loss_ratio /= lead.promise;
  return lead;
}

void Suspicion::update(const Evidence& evidence, double background,
                       const std::function<bool(LegId)>& is_explained) {
  ++tick_;
  background_ = std::max(background, kCleanestBackground);
  for (faintest_ = 0; faintest_ + 1 < kRatios.size() &&
                      kRatios[faintest_] < kFaintestTimesBackground * background_;) {
    ++faintest_;
  }
  std::vector<LegId> losses;
  std::optional<LegId> last;
  bool explained = false;
  for (const FreshLoss& loss : evidence.fresh_losses()) {
    if (std::exchange(last, loss.leg) != loss.leg) explained = is_explained(loss.leg);
    if (!explained) losses.push_back(loss.leg);
  }
  take_losses(evidence, losses);

  leads_.clear();
  for (const uint64_t key : awake_) prefetch(entries_.at(key));
  std::erase_if(awake_, [&](uint64_t key) {
    Entry& entry = entries_.at(key);
    if (entry.rounds > 1 && is_explained(entry.witness)) return entries_.erase(key) > 0;
    count_routine(entry);
    settle(entry);
    if (entry.probed[0] > 0) entry.attended_at = tick_;
    entry.probed = {0, entry.probed[0]};
    const Lead lead = lead_of(entry);
    entry.awake = tick_ - entry.attended_at < kPatience;
    entry.promise = entry.awake ? static_cast<float>(lead.promise) : 0;
    if (entry.promise > 0) leads_.push_back(lead);
    return !entry.awake;
  });
  if (tick_ % kClearEvery != 0) return;
  boost::unordered::erase_if(entries_, [&](auto& it) {
    count_routine(it.second);
    return !it.second.awake && lead_of(it.second).promise == 0;
  });
}

void Suspicion::on_probed(const LegTable& legs, FlowSlot slot, uint32_t probes) {
  for (const Direction direction : kDirections) {
    each_spot(legs, leg_of(slot, direction), [&](Spot spot) {
      const auto found = entries_.find(spot.key());
      if (found == entries_.end()) return;
      found->second.sent += static_cast<float>(probes);
      if (found->second.awake) found->second.probed[0] += probes;
    });
  }
}

double Suspicion::promise_of(const LegTable& legs, LegId leg) const {
  double promise = 0;
  each_spot(legs, leg, [&](Spot spot) {
    if (const auto found = entries_.find(spot.key()); found != entries_.end())
      promise += found->second.promise;
  });
  return promise;
}

uint32_t Suspicion::probed(Spot spot) const {
  const auto found = entries_.find(spot.key());
  return found == entries_.end() ? 0 : found->second.probed[0];
}

int Suspicion::hot_spots(const LegTable& legs, LegId leg) const {
  int count = 0;
  each_spot(legs, leg, [&](Spot spot) {
    const auto found = entries_.find(spot.key());
    count +=
        found != entries_.end() && found->second.promise > 0 && found->second.sightings > 1 ? 1 : 0;
  });
  return count;
}

}  // namespace fabricscope::analyzer
