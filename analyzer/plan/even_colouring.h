#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace fabricscope {

// Colours a bipartite multigraph so that each vertex has each colour equally often, within one.
// A vertex is split into parts with no more edges than there are colours, and by Konig's theorem
// those have a colouring with no colour twice.
class EvenColouring {
 public:
  explicit EvenColouring(size_t colours) : colours_(colours) {}

  // Edges that are added one after another at a vertex get different colours.
  void add_edge(size_t sender, size_t receiver) {
    edges_.push_back({part_of(2 * sender), part_of(2 * receiver + 1)});
  }
  void solve();
  size_t colour(size_t edge) const { return edges_[edge].colour; }

 private:
  static constexpr uint32_t kNone = ~0U;

  struct Edge {
    size_t sender = 0;
    size_t receiver = 0;
    size_t colour = 0;
  };
  struct Vertex {
    size_t edges = 0;
    size_t part = 0;
  };

  size_t part_of(size_t key);
  uint32_t& at(size_t part, size_t colour) { return edge_at_[part * colours_ + colour]; }
  size_t free_colour(size_t part);
  void paint(uint32_t edge, size_t colour);
  void swap_along_chain(size_t part, size_t taken, size_t spare);

  size_t colours_;
  size_t parts_ = 0;
  std::unordered_map<size_t, Vertex> vertices_;
  std::vector<Edge> edges_;
  std::vector<uint32_t> edge_at_;  // by part and colour
};

}  // namespace fabricscope
