#include "analyzer/plan/even_colouring.h"

#include <algorithm>
#include <numeric>

namespace fabricscope {

void EvenColouring::solve() {
  edge_at_.assign(parts_ * colours_, kNone);
  // Sender by sender, receivers fill up slowly, which keeps the chains short.
  std::vector<uint32_t> order(edges_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t edge) { return edges_[edge].sender; });
  for (const uint32_t edge : order) {
    const size_t colour = free_colour(edges_[edge].sender);
    const size_t receiver = edges_[edge].receiver;
    if (at(receiver, colour) != kNone) swap_along_chain(receiver, colour, free_colour(receiver));
    paint(edge, colour);
  }
}

size_t EvenColouring::part_of(size_t key) {
  Vertex& vertex = vertices_[key];
  if (vertex.edges++ % colours_ == 0) vertex.part = parts_++;
  return vertex.part;
}

size_t EvenColouring::free_colour(size_t part) {
  size_t colour = 0;
  while (at(part, colour) != kNone) ++colour;
  return colour;
}

void EvenColouring::paint(uint32_t edge, size_t colour) {
  edges_[edge].colour = colour;
  at(edges_[edge].sender, colour) = edge;
  at(edges_[edge].receiver, colour) = edge;
}

// Frees `taken` at `part`. The chain enters senders by that colour, so it misses one that lacks it.
void EvenColouring::swap_along_chain(size_t part, size_t taken, size_t spare) {
  while (true) {
    const uint32_t edge = at(part, taken);
    std::swap(at(part, taken), at(part, spare));
    if (edge == kNone) return;
    edges_[edge].colour = spare;
    part = edges_[edge].sender == part ? edges_[edge].receiver : edges_[edge].sender;
    std::swap(taken, spare);
  }
}

}  // namespace fabricscope
