#pragma once

#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/fabric/flow.h"

namespace fabricscope {

// Which links the traced flows are known to cross, and which links they cannot tell apart. Two
// links are twins when exactly the same legs cross them: loss on one looks like loss on the other.
// Not thread-safe, even to read.
class LinkCover {
 public:
  explicit LinkCover(uint32_t link_count) : links_(link_count) {}

  void add(const Flow& flow) { change(flow, 1); }
  // Requires the flow's paths to be those that it was added with.
  void remove(const Flow& flow) { change(flow, -1); }
  // The same for one leg.
  void add(const Flow& flow, Direction direction) { change(flow, direction, 1); }
  void remove(const Flow& flow, Direction direction) { change(flow, direction, -1); }

  uint32_t legs(LinkId link) const { return links_[index(link)].legs; }
  bool has_twin(LinkId link) const;
  // Equal for twins.
  uint64_t signature(LinkId link) const { return links_[index(link)].signature; }

  // Whether, without this flow, some link would have fewer than `enough` legs or gain a twin.
  bool needs(const Flow& flow, uint32_t enough) const;

 private:
  struct Link {
    uint32_t legs = 0;
    bool unlisted = false;
    uint64_t signature = 0;  // the XOR of its legs' random marks
  };

  void change(const Flow& flow, int step);
  void change(const Flow& flow, Direction direction, int step);
  void list_changed_links() const;

  // A link's legs change far more often than anyone asks for its twins, so it is listed on demand.
  mutable std::vector<Link> links_;
  mutable std::vector<LinkId> unlisted_;
  mutable boost::unordered_flat_map<uint64_t, uint32_t> links_by_signature_;
};

}  // namespace fabricscope
