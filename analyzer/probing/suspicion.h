#pragma once

#include <array>
#include <functional>

#include "analyzer/evidence/evidence.h"

namespace fabricscope::analyzer {

// Where the next probe is likeliest to be lost. For each link that has lost a probe, and each of a
// few loss ratios, it keeps the odds of such a fault times that ratio, in units of what they are on
// a link that has lost none. A loss raises them and probes lower them, the faint ratios most
// slowly. This only steers probes: no accusation rests on it.
class Suspicion {
 public:
  // A link, or whichever link a gap takes out of a device or into it.
  struct Spot {
    enum Kind : uint8_t { kLink, kOutOf, kInto };

    Kind kind = kLink;
    uint32_t id = 0;

    uint64_t key() const { return uint64_t{kind} << 32 | id; }
    std::vector<Crossing> legs(const LegTable& table) const;
  };

  struct Lead {
    Spot spot;
    LegId witness{};         // the leg that lost a probe last
    double promise = 0;      // how many times likelier than anywhere a probe is to be lost there
    double loss_ratio = 0;   // if it is faulty
    uint32_t sightings = 0;  // ticks with a loss
    // Losses within a few ticks of each other may be one passing clump, and are one round.
    uint32_t rounds = 0;
    uint32_t losing = 0;  // the losses of the round so far, if the last tick brought any
  };

  // Takes the tick's losses, except on legs that `is_explained`.
  void update(const Evidence& evidence, double background,
              const std::function<bool(LegId)>& is_explained);
  // Probes count as delivered once asked for; any that are lost will say so.
  void on_probed(const LegTable& legs, FlowSlot slot, uint32_t probes);

  // Without those that have been passed over for some time. A new loss brings one back.
  const std::vector<Lead>& leads() const { return leads_; }
  // Of all its spots together.
  double promise_of(const LegTable& legs, LegId leg) const;
  // The probes asked for across it since the last update.
  uint32_t probed(Spot spot) const;
  // How many of the leg's spots have been sighted more than once.
  int hot_spots(const LegTable& legs, LegId leg) const;

 private:
  static constexpr std::array kRatios = {1e-4, 4e-4, 2e-3, 1e-2};

  using Odds = std::array<float, kRatios.size()>;

  struct Entry {
    Spot spot;
    LegId witness{};
    Odds odds{1, 1, 1, 1};             // before the round that is under way, if one is
    float routine = 0;                 // probes a second
    float sent = 0;                    // since the odds were brought up to date
    std::array<uint32_t, 2> probed{};  // since the last update, and the one before
    // In ticks.
    uint32_t counted_at = 0;
    uint32_t round_at = 0;
    uint32_t lost_at = 0;
    uint32_t attended_at = 0;
    uint32_t sightings = 0;
    uint32_t rounds = 0;
    uint32_t lost = 0;   // in the round that is under way
    uint32_t fresh = 0;  // during an update, whether or not it is the likeliest cause
    uint8_t links = 0;   // of the witness
    float promise = 0;   // as of the last update, while it is awake
    bool awake = false;
  };

  void count_routine(Entry& entry) const;
  Odds odds_of(const Entry& entry) const;
  void settle(Entry& entry) const;
  void take_losses(const Evidence& evidence, const std::vector<LegId>& losses);
  void blame(Entry& entry, LegId leg, uint32_t links);
  Lead lead_of(const Entry& entry) const;

  boost::unordered_flat_map<uint64_t, Entry> entries_;
  std::vector<uint64_t> awake_;  // the others wait for a loss, and cost nothing
  std::vector<Lead> leads_;
  uint32_t tick_ = 0;
  double background_ = 0;
  size_t faintest_ = 0;  // of kRatios, the first that stands out from the background
};

}  // namespace fabricscope::analyzer
