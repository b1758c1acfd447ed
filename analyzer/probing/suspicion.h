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
  };

  // Takes the tick's losses, except on legs that `is_explained`.
  void update(const Evidence& evidence, double background,
              const std::function<bool(LegId)>& is_explained);
  // Probes count as delivered once asked for; any that are lost will say so.
  void on_probed(const LegTable& legs, FlowSlot slot, uint32_t probes);

  std::vector<Lead> leads() const;
  // The probes asked for across it since the last update.
  uint32_t probed(Spot spot) const;
  // How many of the leg's spots have been sighted more than once.
  int hot_spots(const LegTable& legs, LegId leg) const;

 private:
  static constexpr std::array kRatios = {1e-4, 4e-4, 2e-3, 1e-2};

  struct Entry {
    Spot spot;
    LegId witness{};
    std::array<float, kRatios.size()> odds{1, 1, 1, 1};
    std::array<float, kRatios.size()> routine_decay{};  // in a second
    float routine = 0;                                  // probes a second
    std::array<uint32_t, 2> probed{};                   // since the last update, and the one before
    uint32_t sightings = 0;
    uint32_t fresh = 0;  // losses, during an update
    uint32_t links = 0;  // of the witness
  };

  void weigh_losses(Entry& entry, double background) const;

  boost::unordered_flat_map<uint64_t, Entry> entries_;
  size_t faintest_ = 0;  // of kRatios, the first that stands out from the background
};

}  // namespace fabricscope::analyzer
