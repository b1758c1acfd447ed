#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>

namespace fabricscope::analyzer {

// The slots of a window's Series in which one leg lost a probe.
class SlotMask {
 public:
  static constexpr size_t kSlots = 256;

  void set(size_t slot) { words_[slot / 64] |= uint64_t{1} << slot % 64; }

  uint32_t count() const {
    uint32_t count = 0;
    for (const uint64_t word : words_) count += std::popcount(word);
    return count;
  }
  template <class Visit>
  void each(Visit visit) const {
    for (size_t word = 0; word < words_.size(); ++word) {
      for (uint64_t left = words_[word]; left != 0; left &= left - 1) {
        visit(64 * word + std::countr_zero(left));
      }
    }
  }

 private:
  std::array<uint64_t, kSlots / 64> words_{};
};

// A cheap first look at a place, from its losses alone. `legs` counts, for each slot, the legs
// through the place that lost a probe, and `expected` is the healthy mean of that. Returns the slot
// where a run of too many began, if it went on to slot `current` or later. It passes far more than
// the sequential test does, but however heavy the loss, it must be in `fewest_slots`.
std::optional<size_t> screen(std::span<const uint32_t> legs, double expected, size_t current,
                             uint32_t fewest_slots);

}  // namespace fabricscope::analyzer
