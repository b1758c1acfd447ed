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
  entry.sightings += entry.fresh > 2 && entry.sightings == 0 ? 2 : 1;
  entry.fresh = 0;
}

void Suspicion::update(const Evidence& evidence, double background,
                       const std::function<bool(LegId)>& is_explained) {
  const LegTable& legs = evidence.legs();
  background = std::max(background, kCleanestBackground);
  for (faintest_ = 0; faintest_ + 1 < kRatios.size() &&
                      kRatios[faintest_] < kFaintestTimesBackground * background;) {
    ++faintest_;
  }
  std::optional<LegId> last;
  bool explained = false;
  for (const FreshLoss& loss : evidence.fresh_losses()) {
    if (std::exchange(last, loss.leg) != loss.leg) explained = is_explained(loss.leg);
    if (explained) continue;
    each_spot(legs, loss.leg, [&](Spot spot) {
      Entry& entry = entries_[spot.key()];
      if (entry.fresh++ == 0) {
        entry.spot = spot;
        entry.routine =
            static_cast<float>(static_cast<double>(legs_at(legs, spot)) * evidence.pace());
        for (size_t at = 0; at < kRatios.size(); ++at) {
          entry.routine_decay[at] = static_cast<float>(std::exp(-kRatios[at] * entry.routine));
        }
      }
      entry.witness = loss.leg;
      entry.links = legs.path(loss.leg).length();
    });
  }
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto here = next++;
    Entry& entry = here->second;
    for (size_t at = 0; at < kRatios.size(); ++at)
      entry.odds[at] = 1 + (entry.odds[at] - 1) * entry.routine_decay[at];
    if (entry.fresh > 0) weigh_losses(entry, background);
    // A burst's losses are reported up to two ticks after it was asked for.
    const bool awaited = entry.probed[0] + entry.probed[1] > 0;
    entry.probed = {0, entry.probed[0]};
    const bool cold = std::all_of(entry.odds.begin() + static_cast<ptrdiff_t>(faintest_),
                                  entry.odds.end(), [](float odds) { return odds < kColdBelow; });
    if ((cold && !awaited) || (entry.sightings > 1 && is_explained(entry.witness)))
      entries_.erase(here);
  }
}

void Suspicion::on_probed(const LegTable& legs, FlowSlot slot, uint32_t probes) {
  std::array<float, kRatios.size()> decay{};
  for (size_t at = 0; at < kRatios.size(); ++at)
    decay[at] = static_cast<float>(std::exp(-kRatios[at] * probes));
  for (const Direction direction : kDirections) {
    each_spot(legs, leg_of(slot, direction), [&](Spot spot) {
      const auto found = entries_.find(spot.key());
      if (found == entries_.end()) return;
      found->second.probed[0] += probes;
      for (size_t at = 0; at < kRatios.size(); ++at) found->second.odds[at] *= decay[at];
    });
  }
}

std::vector<Suspicion::Lead> Suspicion::leads() const {
  std::vector<Lead> leads;
  for (const auto& [key, entry] : entries_) {
    Lead lead{.spot = entry.spot, .witness = entry.witness, .sightings = entry.sightings};
    for (size_t at = faintest_; at < kRatios.size(); ++at) {
      if (entry.odds[at] < kColdBelow) continue;
      lead.promise += entry.odds[at];
      lead.loss_ratio += entry.odds[at] * kRatios[at];
    }
    if (lead.promise == 0) continue;
    lead.loss_ratio /= lead.promise;
    leads.push_back(lead);
  }
  return leads;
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
