#include "analyzer/evidence/hot_places.h"

namespace fabricscope::analyzer {
namespace {

// In slots. Clearing out the places that have been cold for a whole window only saves memory.
constexpr int64_t kClearEvery = 32;

int64_t slot_number(Time time) { return time.time_since_epoch() / Series::kSlot; }

}  // namespace

template <class Id>
uint32_t HotPlaces::Places<Id>::mark(Id id, int64_t slot, uint32_t fewest) {
  Heat& place = heat[id];
  if (std::abs(slot - place.newest) > kClumpPause / Series::kSlot) place.in_clump = 0;
  if (slot > place.newest) {
    place.slots <<= static_cast<size_t>(slot - place.newest);
    place.newest = slot;
  }
  const auto age = static_cast<size_t>(place.newest - slot);
  if (age < place.slots.size() && place.slots.set(age).count() >= fewest) hot.insert(id);
  return ++place.in_clump;
}

template <class Id>
void HotPlaces::Places<Id>::cool(int64_t current, int64_t oldest) {
  std::erase_if(hot, [&](Id id) { return heat.at(id).newest < current; });
  if (oldest % kClearEvery > 1) return;
  boost::unordered::erase_if(heat, [&](const auto& it) { return it.second.newest < oldest; });
}

void HotPlaces::add(const LegTable& legs, LegId leg, Time sent_at) {
  const uint32_t in_clump = mark(legs, leg, sent_at);
  // The second shows that the first was not alone.
  if (in_clump <= 2) lone_[slot_number(sent_at)] += in_clump == 2 ? -1 : 1;
}

void HotPlaces::add_again(const LegTable& legs, LegId leg, Time sent_at) {
  mark(legs, leg, sent_at);
}

double HotPlaces::lone_losses() const {
  int count = 0;
  for (const auto& [slot, lone] : lone_) count += lone;
  return std::max(count, 0);
}

uint32_t HotPlaces::mark(const LegTable& legs, LegId leg, Time sent_at) {
  uint32_t in_clump = 0;
  const int64_t slot = slot_number(sent_at);
  const auto meet = [&](DeviceId device) { devices_.mark(device, slot, kFewestSlotsAtADevice); };
  const Path& path = legs.path(leg);
  if (!path.empty() && !legs.is_large()) meet(path.from());
  path.each_step(
      legs.topology(),
      [&](LinkId link) {
        in_clump = std::max(in_clump, links_.mark(link, slot, kFewestSlots));
        if (!legs.is_large()) meet(legs.topology().to_device(link));
      },
      [&](DeviceId from, DeviceId to) {
        meet(from);
        meet(to);
      });
  return in_clump;
}

void HotPlaces::on_tick(Interval window) {
  const int64_t current = slot_number(window.to - kCurrentFor);
  links_.cool(current, slot_number(window.from));
  devices_.cool(current, slot_number(window.from));
  lone_.erase(lone_.begin(), lone_.lower_bound(slot_number(window.from)));
}

}  // namespace fabricscope::analyzer
