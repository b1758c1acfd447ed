#pragma once

#include <unordered_map>
#include <vector>

#include "common/fabric/flow.h"

namespace fabricscope {

// Which links the traced flows are known to cross, and which links they cannot tell apart. Two
// links are twins when exactly the same legs cross them: loss on one looks like loss on the other.
class LinkCover {
 public:
  explicit LinkCover(uint32_t link_count) : links_(link_count) {}

  void add(const Flow& flow) { change(flow, 1); }
  // Requires the flow's paths to be those that it was added with.
  void remove(const Flow& flow) { change(flow, -1); }

  uint32_t legs(LinkId link) const { return links_[index(link)].legs; }
  bool has_twin(LinkId link) const;
  // Equal for twins.
  uint64_t signature(LinkId link) const { return links_[index(link)].signature; }

  // Whether, without this flow, some link would have fewer than `enough` legs or gain a twin.
  bool needs(const Flow& flow, uint32_t enough) const;

 private:
  struct Link {
    uint32_t legs = 0;
    uint64_t signature = 0;  // the XOR of its legs' random marks
  };

  void change(const Flow& flow, int step);

  std::vector<Link> links_;
  std::unordered_map<uint64_t, uint32_t> links_by_signature_;
};

}  // namespace fabricscope
