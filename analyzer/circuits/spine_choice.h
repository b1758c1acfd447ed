#pragma once

#include <span>
#include <vector>

#include "analyzer/circuits/demand.h"

namespace fabricscope::circuits {

// The demand as strands of one link each, and the spine that carries each.
class SpineChoice {
 public:
  struct Strand {
    uint32_t a = 0;
    uint32_t b = 0;
    uint32_t spine = 0;

    uint32_t other(uint32_t leaf) const { return leaf == a ? b : a; }
  };

  // Half of each leaf's strands are taken to leave it and half to arrive, and each half is spread
  // over the spines within one. So no load is above `even_load`, rounded up to an even number.
  explicit SpineChoice(const Demand& demand);

  const PodShape& shape() const { return shape_; }
  const std::vector<Strand>& strands() const { return strands_; }
  std::span<const uint32_t> on(uint32_t leaf, uint32_t spine) const {
    return on_[leaf * shape_.spines + spine];
  }
  uint32_t load(uint32_t leaf, uint32_t spine) const {
    return static_cast<uint32_t>(on(leaf, spine).size());
  }
  uint32_t worst_load() const;
  // How many loads are above the links between a leaf and a spine.
  uint32_t contended() const;
  // What the busiest leaf has on some spine, however its strands are spread.
  uint32_t even_load() const { return even_load_; }
  Wiring wiring() const;

  void move(uint32_t strand, uint32_t spine);

 private:
  PodShape shape_;
  std::vector<Strand> strands_;
  std::vector<std::vector<uint32_t>> on_;  // by leaf, and then by spine
  uint32_t even_load_ = 0;
};

}  // namespace fabricscope::circuits
