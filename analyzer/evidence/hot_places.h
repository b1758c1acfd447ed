#pragma once

#include <bitset>
#include <map>
#include <set>

#include <boost/unordered/unordered_flat_map.hpp>

#include "analyzer/evidence/leg_table.h"
#include "analyzer/evidence/tally.h"

namespace fabricscope::analyzer {

// The links and devices at which probes have been lost in many different half seconds. It is kept
// up loss by loss, so that no tick has to go through all the losses of a large fabric. It may list
// too much, for it never hears of a loss that was retracted or a path that has changed.
class HotPlaces {
 public:
  // Fewer than this never prove a fault.
  static constexpr uint32_t kFewestSlots = 7;
  // A switch has hundreds of links, and two of them often have a passing clump each.
  static constexpr uint32_t kFewestSlotsAtADevice = 14;
  // A place cools when its last loss is this old. An unanswered probe may wait for two routine
  // reports before it counts.
  static constexpr Duration kCurrentFor = 25s;
  // Losses on one link with no longer pause than this between them are of one clump.
  static constexpr Duration kClumpPause = 2s;

  void add(const LegTable& legs, LegId leg, Time sent_at);
  // For a loss that has been added before, on a path that was less well known.
  void add_again(const LegTable& legs, LegId leg, Time sent_at);
  void on_tick(Interval window);

  const std::set<LinkId>& links() const { return links_.hot; }
  // In a large fabric, only those at the ends of gaps. A device whose paths are known is found
  // from any one of its links.
  const std::set<DeviceId>& devices() const { return devices_.hot; }
  // The window's losses that were in no clump.
  double lone_losses() const;

 private:
  struct Heat {
    int64_t newest = 0;      // in slots since the epoch
    std::bitset<256> slots;  // bit N: N slots before the newest
    uint32_t in_clump = 0;   // losses
  };
  template <class Id>
  struct Places {
    boost::unordered_flat_map<Id, Heat> heat;
    std::set<Id> hot;

    // Returns how many losses the clump there now has.
    uint32_t mark(Id id, int64_t slot, uint32_t fewest);
    void cool(int64_t current, int64_t oldest);
  };

  uint32_t mark(const LegTable& legs, LegId leg, Time sent_at);

  Places<LinkId> links_;
  Places<DeviceId> devices_;
  std::map<int64_t, int> lone_;  // by slot
};

}  // namespace fabricscope::analyzer
