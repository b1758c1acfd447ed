#pragma once

#include <optional>
#include <random>
#include <span>
#include <vector>

#include "analyzer/plan/link_loads.h"
#include "common/fabric/routes.h"

namespace fabricscope {

// A flow that passes from one switch to another, and so may have a choice of ways.
struct Crossing {
  DeviceId from{};
  DeviceId to{};
  uint8_t links = 0;  // on a shortest way
  uint64_t bytes = 0;
  std::vector<Way> candidates;  // if empty, every shortest way
};

// What it costs to put `bytes` on a link: its load with them. A link that would reach the ceiling
// costs more than any that would not, and the more, the more often it has been contested.
struct LinkPrices {
  const LinkLoads& loads;
  uint64_t bytes = 0;
  double ceiling_seconds = 0;
  std::span<const uint32_t> contests;  // by link; empty for no ceiling

  double of(LinkId link) const {
    const double seconds = loads.seconds(link, bytes);
    if (contests.empty() || is_lighter(seconds, ceiling_seconds)) return seconds;
    return seconds * (1 + contests[index(link)]);
  }
};

// Ordered by the avoided links that it crosses, then by its dearest link, its second dearest and so
// on. Adding a link to two costs keeps their order, so a best way is made of best parts.
struct WayCost {
  static WayCost of(const Way& way, const LinkPrices& prices);
  void add(LinkId link, const LinkPrices& link_prices);
  auto operator<=>(const WayCost&) const = default;

  uint32_t avoided = 0;
  std::array<double, Way::kMostLinks> prices{};  // falling
};

// Finds ways without listing them all, by searching from both ends to the middle.
class WaySearch {
 public:
  explicit WaySearch(const Routes& routes);

  // Among equals, that with the lowest link numbers. Nothing if each has a link that is down.
  std::optional<Way> cheapest(const Crossing& crossing, const LinkPrices& prices);
  // As a fair hash would choose. Nothing if that leads to a switch with no way on.
  std::optional<Way> random(const Crossing& crossing, const LinkLoads& loads,
                            std::mt19937_64& dice) const;
  // Links looked at so far.
  uint64_t work() const { return work_; }

 private:
  struct Exit {
    LinkId link;
    DeviceId to;
  };
  struct Priced {
    WayCost cost;
    Way way;
    auto operator<=>(const Priced&) const = default;
  };
  struct Label {
    uint64_t visit = 0;  // the step at which the switch was last reached
    Priced best;
  };
  struct Side {
    bool backward = false;
    std::vector<Label> labels;  // by device
    std::vector<DeviceId> front;
  };

  void spread(Side& side, DeviceId start, size_t steps, const Crossing& crossing,
              const LinkPrices& prices);

  const Routes& routes_;
  std::vector<std::vector<Exit>> exits_;  // by device; to other switches
  Side ahead_;
  Side behind_{.backward = true};
  std::vector<DeviceId> last_front_;
  uint64_t visit_ = 0;
  uint64_t work_ = 0;
};

}  // namespace fabricscope
