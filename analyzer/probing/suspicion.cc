#include "analyzer/probing/suspicion.h"

#include "analyzer/localize/distributions.h"

namespace fabricscope::analyzer {
namespace {

// A cleaner fabric is taken to be this clean, so one stray loss costs about 25,000 probes at most.
constexpr double kCleanestBackground = 1e-6;
constexpr double kFaintestTimesBackground = 7;
// A spot is dropped when its odds are back within this of any link's.
constexpr float kColdBelow = 2.5;
// Odds stop at this times the ratio, so that clearing a spot never takes over 80,000 probes.
constexpr double kMostOddsPerRatio = 2e7;
// Of a clump of losses in one second on a healthy link.
constexpr double kClumpChance = 1e-3;
// In ticks: how long a clump may last, how long a lead that gets no probes stays on offer, and how
// often the cold ones are cleared out.
constexpr uint32_t kSameClumpTicks = 2;
constexpr uint32_t kPatience = 30;
constexpr uint32_t kPatienceForOne = 4;
constexpr uint32_t kClearEvery = 30;
constexpr uint16_t kMostCounted = 30'000;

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

// Several losses at once speak for a high ratio or a passing clump, and not for a faint fault.
void Suspicion::weigh_losses(Entry& entry, double background) const {
  const double healthy = background * entry.links;
  const double count = entry.fresh;
  const double sent = std::max<double>(
      count, entry.routine + static_cast<float>(std::max(entry.probed[0], entry.probed[1])));
  const double clump = kClumpChance * clump_probability(count);
  for (size_t at = faintest_; at < kRatios.size(); ++at) {
    // The probes themselves have been allowed for already.
    const double mean = sent * (kRatios[at] + healthy);
    // The highest ratio stands for all above it.
    const double if_faulty = at + 1 == kRatios.size() && count > mean
                                 ? clump_probability(count)
                                 : std::exp(log_geometric(count, mean));
    const double gain = count == 1 ? 1 + kRatios[at] / healthy
                                   : (1 + mean) * (if_faulty + clump) /
                                         (std::exp(log_poisson(count, sent * healthy)) + clump);
    entry.odds[at] = static_cast<float>(
        std::min(std::max(entry.odds[at], 1.0F) * gain, kMostOddsPerRatio * kRatios[at]));
  }
  entry.sightings = std::min<uint16_t>(entry.sightings + 1, kMostCounted);
  entry.losses =
      std::min<uint16_t>(entry.losses + std::min<uint16_t>(entry.fresh, 3), kMostCounted);
  entry.fresh = 0;
}

// Routine probes lower the odds too, and new faults keep them from falling below 1.
void Suspicion::age(Entry& entry) const {
  const double probes = static_cast<double>(entry.routine) * (tick_ - entry.aged_at);
  if (probes == 0) return;
  entry.aged_at = tick_;
  for (size_t at = 0; at < kRatios.size(); ++at) {
    const auto fall = static_cast<float>(kRatios[at] * probes);
    entry.odds[at] = 1 + (entry.odds[at] - 1) * std::exp(-fall);
  }
}

Suspicion::Entry& Suspicion::entry_of(const Evidence& evidence, Spot spot) {
  Entry& entry = entries_[spot.key()];
  if (entry.lost_at == tick_) return entry;
  age(entry);
  entry.spot = spot;
  entry.routine =
      static_cast<float>(static_cast<double>(legs_at(evidence.legs(), spot)) * evidence.pace());
  if (entry.lost_at + kSameClumpTicks < tick_) entry.lately = 0;
  entry.lost_at = entry.aged_at = tick_;
  return entry;
}

// A loss is no lead to the other links of its leg when one of them is losing far more.
void Suspicion::take_losses(const Evidence& evidence, const std::vector<LegId>& losses) {
  const LegTable& legs = evidence.legs();
  for (const LegId leg : losses) {
    each_spot(legs, leg, [&](Spot spot) {
      Entry& entry = entry_of(evidence, spot);
      entry.lately = std::min<uint16_t>(entry.lately + 1, kMostCounted);
    });
  }
  const auto weight = [](const Entry& it) { return it.lately + (it.losses > 2 ? it.losses : 0); };
  for (const LegId leg : losses) {
    int most = 0;
    each_spot(legs, leg, [&](Spot spot) { most = std::max(most, weight(entries_[spot.key()])); });
    each_spot(legs, leg, [&](Spot spot) {
      Entry& entry = entries_[spot.key()];
      if (2 * weight(entry) <= most) return;
      entry.fresh = std::min<uint16_t>(entry.fresh + 1, kMostCounted);
      entry.witness = leg;
      entry.links = static_cast<uint8_t>(legs.path(leg).length());
      entry.attended_at = tick_;
      if (!std::exchange(entry.awake, true)) awake_.push_back(spot.key());
    });
  }
}

Suspicion::Lead Suspicion::lead_of(const Entry& entry) const {
  Lead lead{entry.spot, entry.witness, 0, 0, entry.sightings, entry.losses};
  for (size_t at = faintest_; at < kRatios.size(); ++at) {
    if (entry.odds[at] < kColdBelow) continue;
    lead.promise += entry.odds[at];
    lead.loss_ratio += entry.odds[at] * kRatios[at];
  }
  if (lead.promise > 0) lead.loss_ratio /= lead.promise;
  return lead;
}

void Suspicion::update(const Evidence& evidence, double background,
                       const std::function<bool(LegId)>& is_explained) {
  ++tick_;
  background = std::max(background, kCleanestBackground);
  for (faintest_ = 0; faintest_ + 1 < kRatios.size() &&
                      kRatios[faintest_] < kFaintestTimesBackground * background;) {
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
  std::erase_if(awake_, [&](uint64_t key) {
    Entry& entry = entries_.at(key);
    age(entry);
    if (entry.fresh > 0) weigh_losses(entry, background);
    if (entry.probed[0] > 0) entry.attended_at = tick_;
    entry.probed = {0, entry.probed[0]};
    if (entry.sightings > 1 && is_explained(entry.witness)) return entries_.erase(key) > 0;
    const Lead lead = lead_of(entry);
    if (lead.promise > 0) leads_.push_back(lead);
    entry.awake = tick_ - entry.attended_at < (entry.sightings > 1 ? kPatience : kPatienceForOne);
    return !entry.awake;
  });
  if (tick_ % kClearEvery != 0) return;
  boost::unordered::erase_if(entries_, [&](auto& it) {
    age(it.second);
    return !it.second.awake && lead_of(it.second).promise == 0;
  });
}

void Suspicion::on_probed(const LegTable& legs, FlowSlot slot, uint32_t probes) {
  std::array<float, kRatios.size()> decay{};
  for (size_t at = 0; at < kRatios.size(); ++at)
    decay[at] = std::exp(static_cast<float>(-kRatios[at] * probes));
  for (const Direction direction : kDirections) {
    each_spot(legs, leg_of(slot, direction), [&](Spot spot) {
      const auto found = entries_.find(spot.key());
      if (found == entries_.end()) return;
      Entry& entry = found->second;
      if (entry.awake) entry.probed[0] += probes;
      age(entry);
      for (size_t at = 0; at < kRatios.size(); ++at) entry.odds[at] *= decay[at];
    });
  }
}

double Suspicion::promise_of(const LegTable& legs, LegId leg) const {
  double promise = 0;
  each_spot(legs, leg, [&](Spot spot) {
    const auto found = entries_.find(spot.key());
    if (found != entries_.end() && found->second.awake) promise += lead_of(found->second).promise;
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
    count += found != entries_.end() && found->second.sightings > 1 ? 1 : 0;
  });
  return count;
}

}  // namespace fabricscope::analyzer
