#pragma once

#include <optional>
#include <span>

#include "analyzer/evidence/tally.h"

namespace fabricscope::analyzer {

struct SequentialOptions {
  // The mean time to a false alarm, over the whole fabric, is at least this.
  Duration false_alarm_every = std::chrono::days(365);
  // Any half second may, with this chance, lose any number of probes with no fault behind it.
  double clump_chance = 0.005;

  // The faintest fault tested for, in times the background; healthy links stay under five.
  double least_times_background = 12;
  // A fault that comes and goes has clumps in this share of half seconds.
  double recurring_chance = 0.2;
};

// Whether the legs through one component lose more than healthy ones can. For each of a dozen loss
// ratios it keeps Page's cumulative sum of log likelihood ratios, half second by half second. Each
// ratio is an e-value whatever made the probes be sent, so looking at every tick and probing harder
// where loss was seen leave the false-alarm rate as it is.
class SequentialTest {
 public:
  // All that could be accused.
  struct Field {
    double components = 1;
    double probes_per_slot = 1e9;  // across one, on average
  };

  SequentialTest(Field field, SequentialOptions options) : field_(field), options_(options) {}

  struct Legs {
    double healthy_ratio = 0;  // the most that they lose with no fault
    double background = 0;     // of one link
    double share = 1;          // of their packets, those that meet the component
    // No half second counts for so much that fewer would do. With seven, loss that is over in
    // 2.5 s, as when routing converges, never passes.
    uint32_t fewest_slots = 7;
  };

  // Both return the slot in which the loss began, if it is proven by the end of slot `last`.
  std::optional<size_t> steady(const Series& series, size_t first, size_t last, Legs legs) const;
  std::optional<size_t> recurring(const Series& series, size_t last, Legs legs) const;

 private:
  double threshold(double chance_of_loss) const;
  template <class LogIfFaulty>
  std::optional<size_t> run(std::span<const Tally> slots, const Legs& legs, double threshold,
                            LogIfFaulty log_if_faulty, double& best) const;

  Field field_;
  SequentialOptions options_;
};

}  // namespace fabricscope::analyzer
