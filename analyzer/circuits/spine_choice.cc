#include "analyzer/circuits/spine_choice.h"

#include <algorithm>

#include "analyzer/plan/even_colouring.h"

namespace fabricscope::circuits {
namespace {

// For each pair, how many of its links go from `a` to `b`. Half do, and the odd ones are directed
// along trails, which leave a leaf as often as they arrive, but for one end.
std::vector<uint32_t> links_forward(const Demand& demand) {
  std::vector<uint32_t> forward;
  std::vector<std::vector<uint32_t>> odd_pairs(demand.shape.leaves());
  for (const LeafDemand& it : demand.pairs) {
    if (it.links % 2 != 0) {
      for (const uint32_t leaf : {it.a, it.b})
        odd_pairs[leaf].push_back(static_cast<uint32_t>(forward.size()));
    }
    forward.push_back(it.links / 2);
  }
  std::vector<size_t> left(odd_pairs.size());
  std::ranges::transform(odd_pairs, left.begin(), [](const auto& it) { return it.size(); });
  std::vector<bool> is_directed(forward.size());
  const auto walk_from = [&](uint32_t leaf) {
    while (left[leaf] > 0) {
      while (is_directed[odd_pairs[leaf].back()]) odd_pairs[leaf].pop_back();
      const uint32_t pair = odd_pairs[leaf].back();
      const LeafDemand& it = demand.pairs[pair];
      is_directed[pair] = true;
      --left[it.a];
      --left[it.b];
      forward[pair] += leaf == it.a ? 1 : 0;
      leaf = leaf == it.a ? it.b : it.a;
    }
  };
  for (uint32_t leaf = 0; leaf < left.size(); ++leaf) {
    if (left[leaf] % 2 != 0) walk_from(leaf);
  }
  for (uint32_t leaf = 0; leaf < left.size(); ++leaf) walk_from(leaf);
  return forward;
}

}  // namespace

SpineChoice::SpineChoice(const Demand& demand)
    : shape_(demand.shape), on_(size_t{shape_.leaves()} * shape_.spines) {
  const std::vector<uint32_t> forward = links_forward(demand);
  std::vector<uint32_t> sums(shape_.leaves());
  EvenColouring colouring(shape_.spines);
  for (size_t pair = 0; pair < forward.size(); ++pair) {
    const auto [a, b, links] = demand.pairs[pair];
    for (uint32_t link = 0; link < links; ++link) {
      const bool is_forward = link < forward[pair];
      colouring.add_edge(is_forward ? a : b, is_forward ? b : a);
      strands_.push_back({a, b});
    }
    for (const uint32_t leaf : {a, b}) sums[leaf] += links;
  }
  even_load_ = (std::ranges::max(sums) + shape_.spines - 1) / shape_.spines;
  colouring.solve();
  for (uint32_t id = 0; id < strands_.size(); ++id) {
    Strand& it = strands_[id];
    it.spine = static_cast<uint32_t>(colouring.colour(id));
    for (const uint32_t leaf : {it.a, it.b}) on_[leaf * shape_.spines + it.spine].push_back(id);
  }
}

uint32_t SpineChoice::worst_load() const {
  size_t worst = 0;
  for (const std::vector<uint32_t>& it : on_) worst = std::max(worst, it.size());
  return static_cast<uint32_t>(worst);
}

uint32_t SpineChoice::contended() const {
  return static_cast<uint32_t>(
      std::ranges::count_if(on_, [&](const auto& it) { return it.size() > shape_.links; }));
}

Wiring SpineChoice::wiring() const {
  Wiring wiring;
  for (const Strand& it : strands_) {
    const Bundle bundle{shape_.pod_of(it.a), shape_.pod_of(it.b), it.spine};
    if (bundle.pod_a != bundle.pod_b) ++wiring[bundle];
  }
  return wiring;
}

void SpineChoice::move(uint32_t strand, uint32_t spine) {
  Strand& it = strands_[strand];
  for (const uint32_t leaf : {it.a, it.b}) {
    std::vector<uint32_t>& before = on_[leaf * shape_.spines + it.spine];
    *std::ranges::find(before, strand) = before.back();
    before.pop_back();
    on_[leaf * shape_.spines + spine].push_back(strand);
  }
  it.spine = spine;
}

}  // namespace fabricscope::circuits
