#include "common/fabric/link_cover.h"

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
void each_certain_link(const Flow& flow, Visit visit) {
  for (const Direction direction : kDirections) {
    const Leg& leg = flow.leg(direction);
    const uint64_t mark = mark_of(flow.id, direction);
    if (leg.traced.empty()) {
      visit(link_from(leg.from), mark);
      if (link_into(leg.to) != link_from(leg.from)) visit(link_into(leg.to), mark);
    }
    leg.traced.each_link([&](LinkId link) { visit(link, mark); });
  }
}

}  // namespace

void LinkCover::change(const Flow& flow, int step) {
  each_certain_link(flow, [&](LinkId id, uint64_t mark) {
    Link& link = links_[index(id)];
    if (link.legs > 0 && --links_by_signature_[link.signature] == 0) {
      links_by_signature_.erase(link.signature);
    }
    link.legs += step;
    link.signature ^= mark;
    if (link.legs > 0) ++links_by_signature_[link.signature];
  });
}

bool LinkCover::has_twin(LinkId link) const {
  return legs(link) > 0 && links_by_signature_.at(signature(link)) > 1;
}

bool LinkCover::needs(const Flow& flow, uint32_t enough) const {
  bool needed = false;
  each_certain_link(flow, [&](LinkId link, uint64_t mark) {
    needed = needed || legs(link) <= enough || links_by_signature_.contains(signature(link) ^ mark);
  });
  return needed;
}

}  // namespace fabricscope
