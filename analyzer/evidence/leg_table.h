#pragma once

#include <span>
#include <vector>

#include <boost/container/deque.hpp>

#include "common/base/prefetch.h"
#include "common/fabric/routes.h"

namespace fabricscope::analyzer {

// Dense, and reused once a leg has been forgotten.
enum class LegId : uint32_t {};

// Grows without copying, so that millions of entries never need twice their memory.
template <class T>
using Blocks =
    boost::container::deque<T, void,
                            boost::container::deque_options_t<boost::container::block_size<1024>>>;

struct Crossing {
  LegId leg;
  float share;  // of the leg's possible ways; exactly 1 when it is certain
};

// The path of every leg, and the reverse: which legs cross a link or a device.
class LegTable {
 public:
  // A leg with a gap that starts, or ends, at some device.
  struct Open {
    LegId leg;
    DeviceId other_end;
    float ways;
    uint8_t links;
  };

  explicit LegTable(const Routes& routes);

  const Routes& routes() const { return routes_; }
  const Topology& topology() const { return routes_.topology(); }

  // An empty path forgets the leg.
  void set(LegId leg, const Path& path);
  // Warms the cache for a leg that is about to join or leave the link.
  void prefetch_for(LinkId link) const { prefetch(by_link_[index(link)]); }
  const Path& path(LegId leg) const { return paths_[index(leg)]; }
  // Judged by a sample, if they are many.
  bool are_mostly_exact(std::span<const LegId> legs) const;
  // One more than the highest id, and how many ids are in use.
  size_t size() const { return paths_.size(); }
  size_t count() const { return count_; }
  // Beyond about 8,192 NICs, no step may take time in proportion to all the legs.
  static constexpr size_t kLargeAbove = 400'000;
  bool is_large() const { return count_ >= kLargeAbove; }

  // The legs that have the link as a step, and those with a gap at the device.
  std::span<const LegId> on(LinkId link) const { return by_link_[index(link)]; }
  std::span<const Open> gaps_from(DeviceId device) const {
    return starts_.by_device[index(device)];
  }
  std::span<const Open> gaps_to(DeviceId device) const { return ends_.by_device[index(device)]; }
  // Legs with a step that ends at the device.
  uint32_t arrivals(DeviceId device) const { return arrivals_[index(device)]; }

  // These add every leg that may cross the link, arrive at the device, or leave the host. In a
  // large fabric that is without the gaps that start and end over a link away: each is one of
  // thousands that do so with a chance in a thousand.
  void add_crossings(LinkId link, std::vector<Crossing>& crossings) const;
  void add_arrivals(DeviceId device, std::vector<Crossing>& crossings) const;
  void add_departures(DeviceId host, std::vector<Crossing>& crossings) const;

 private:
  struct Side {
    std::vector<std::vector<Open>> by_device;
    std::vector<DeviceId> devices;  // that have ever had an entry
  };

  void add_gap_crossings(DeviceId near, DeviceId far, std::vector<Crossing>& crossings) const;

  // The devices on `side` whose gaps may pass `ours`.
  std::vector<DeviceId> anchors_near(const Side& side, DeviceId ours, bool of_a_link) const;
  // Finds the gaps on `side` that pass `ours` and then `theirs`, and end at least `margin` links
  // further from `theirs` than they start from `ours`.
  void search(const Side& side, DeviceId ours, DeviceId theirs, int margin,
              std::vector<Crossing>& crossings) const;

  const Routes& routes_;
  Blocks<Path> paths_;
  size_t count_ = 0;
  std::vector<std::vector<LegId>> by_link_;
  std::vector<uint32_t> arrivals_;
  Side starts_;
  Side ends_;
  int longest_gap_ = 0;
  bool has_gaps_at_hosts_ = false;
  mutable std::vector<Routes::Ways> onward_ways_;  // by device, during one search
};

}  // namespace fabricscope::analyzer
