#pragma once

#include <memory>
#include <vector>

#include <boost/unordered/unordered_flat_set.hpp>

#include "collector/planning/planned.h"

namespace fabricscope::collector {

// Holds flows by slot and by id, with next to nothing spent on each but itself: the largest fabric
// has two million. A flow stays at one address until it is removed.
class FlowSlab {
 public:
  FlowSlab() = default;
  FlowSlab(const FlowSlab&) = delete;
  FlowSlab& operator=(const FlowSlab&) = delete;

  // Gives it a slot. Requires an id that it lacks.
  Planned& add(Planned planned);
  void remove(const Planned& planned);

  Planned* find(FlowId id) const;
  Planned& at(uint32_t slot) const { return (*pages_[slot / kPage])[slot % kPage]; }
  size_t size() const { return by_id_.size(); }
  // One past the last that has been in use.
  uint32_t slots() const { return static_cast<uint32_t>(in_use_.size()); }
  // The flows in these slots, oldest first.
  std::vector<const Planned*> list(uint32_t first = 0, uint32_t end = ~0U) const;

 private:
  static constexpr uint32_t kPage = 256;

  // Hashes and compares a slot as the id of its flow.
  struct ById {
    using is_transparent = void;
    const FlowSlab* slab;

    static FlowId id(FlowId id) { return id; }
    FlowId id(uint32_t slot) const { return slab->at(slot).flow.id; }
    size_t operator()(auto key) const { return number(id(key)); }
    bool operator()(auto a, auto b) const { return id(a) == id(b); }
  };

  std::vector<std::unique_ptr<std::array<Planned, kPage>>> pages_;
  std::vector<bool> in_use_;  // by slot
  std::vector<uint32_t> free_;
  boost::unordered_flat_set<uint32_t, ById, ById> by_id_{0, ById{this}, ById{this}};
};

}  // namespace fabricscope::collector
