#include "common/fabric/link_cover.h"

#include <utility>

namespace fabricscope {
namespace {

// Consecutive ids must give marks that no XOR of a few others can equal.
uint64_t mark_of(FlowId flow, Direction direction) {
  uint64_t mark = number(flow) * 2 + index(direction) + 1;
  for (int round = 0; round < 3; ++round) mark = (mark ^ (mark >> 31)) * 0x9e3779b97f4a7c15;
  return mark;
}

// A NIC's own links are certain even before a trace.
template <class Visit>
void each_certain_link(const Leg& leg, Visit visit) {
  const Path traced = leg.traced();
  if (traced.empty()) {
    visit(link_from(leg.from));
    if (link_into(leg.to) != link_from(leg.from)) visit(link_into(leg.to));
  }
  traced.each_link(visit);
}

}  // namespace

void LinkCover::change(const Flow& flow, int step) {
  for (const Direction direction : kDirections) change(flow, direction, step);
}

void LinkCover::change(const Flow& flow, Direction direction, int step) {
  const uint64_t mark = mark_of(flow.id, direction);
  // So that the cache misses of a large fabric overlap.
  flow.leg(direction).traced().each_link(
      [&](LinkId id) { __builtin_prefetch(&links_[index(id)]); });
  each_certain_link(flow.leg(direction), [&](LinkId id) {
    Link& link = links_[index(id)];
    if (!std::exchange(link.unlisted, true)) {
      unlisted_.push_back(id);
      if (link.legs > 0 && --links_by_signature_[link.signature] == 0) {
        links_by_signature_.erase(link.signature);
      }
    }
    link.legs += step;
    link.signature ^= mark;
  });
}

void LinkCover::list_changed_links() const {
  for (const LinkId id : unlisted_) {
    Link& link = links_[index(id)];
    link.unlisted = false;
    if (link.legs > 0) ++links_by_signature_[link.signature];
  }
  unlisted_.clear();
}

bool LinkCover::has_twin(LinkId link) const {
  list_changed_links();
  return legs(link) > 0 && links_by_signature_.at(signature(link)) > 1;
}

bool LinkCover::needs(const Flow& flow, uint32_t enough) const {
  list_changed_links();
  bool needed = false;
  for (const Direction direction : kDirections) {
    const uint64_t mark = mark_of(flow.id, direction);
    each_certain_link(flow.leg(direction), [&](LinkId link) {
      needed =
          needed || legs(link) <= enough || links_by_signature_.contains(signature(link) ^ mark);
    });
  }
  return needed;
}

}  // namespace fabricscope
