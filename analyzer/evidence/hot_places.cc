#include "analyzer/evidence/hot_places.h"

namespace fabricscope::analyzer {
namespace {

// In slots. Clearing out the places that have been cold for a whole window only saves memory.
constexpr int64_t kClearEvery = 32;

int64_t slot_number(Time time) { return time.time_since_epoch() / Series::kSlot; }

}  // namespace

template <class Id>
void HotPlaces::Places<Id>::mark(Id id, int64_t slot, uint32_t fewest) {
  Heat& place = heat[id];
  if (slot > place.newest) {
    place.slots <<= static_cast<size_t>(slot - place.newest);
    place.newest = slot;
  }
  const auto age = static_cast<size_t>(place.newest - slot);
  if (age >= place.slots.size()) return;
  if (place.slots.set(age).count() >= fewest) hot.insert(id);
}

template <class Id>
void HotPlaces::Places<Id>::cool(int64_t current, int64_t oldest) {
  std::erase_if(hot, [&](Id id) { return heat.at(id).newest < current; });
  if (oldest % kClearEvery > 1) return;
  boost::unordered::erase_if(heat, [&](const auto& it) { return it.second.newest < oldest; });
}

void HotPlaces::add(const LegTable& legs, LegId leg, Time sent_at) {
  const int64_t slot = slot_number(sent_at);
  const auto meet = [&](DeviceId device) { devices_.mark(device, slot, kFewestSlotsAtADevice); };
  const Path& path = legs.path(leg);
  if (!path.empty() && !legs.is_large()) meet(path.from());
  path.each_step(
      legs.topology(),
      [&](LinkId link) {
        links_.mark(link, slot, kFewestSlots);
        if (!legs.is_large()) meet(legs.topology().to_device(link));
      },
      [&](DeviceId from, DeviceId to) {
        meet(from);
        meet(to);
      });
}

void HotPlaces::on_tick(Interval window) {
  const int64_t current = slot_number(window.to - kCurrentFor);
  links_.cool(current, slot_number(window.from));
  devices_.cool(current, slot_number(window.from));
}

}  // namespace fabricscope::analyzer
