#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <boost/container/flat_map.hpp>

#include "analyzer/evidence/round_trip.h"
#include "analyzer/evidence/tally.h"
#include "common/fabric/ids.h"

namespace fabricscope::analyzer {

// A flow's place in the FlowTable. Its legs have the ids 2N and 2N+1.
enum class FlowSlot : uint32_t {};

inline constexpr FlowSlot kNoSlot{~0U};
constexpr uint32_t number(FlowSlot slot) { return static_cast<uint32_t>(slot); }

// What one host's probes delivered, kept in the shape that its reports have: a row of counts
// against a plan. Taking a report in is then one copy, and only the few flows near a loss are ever
// looked up.
struct HostProbes {
  static constexpr Duration kRoutineReport = 10s;

  // The flows of one or more plans, in the order that reports count them.
  struct Layout {
    std::vector<FlowSlot> slots;
    std::vector<uint8_t> links;  // on a flow's way out
    std::vector<uint32_t> sizes;
    Duration timeout{};

    std::optional<size_t> position_of(FlowSlot slot) const {
      const auto found = std::find(slots.begin(), slots.end(), slot);
      return found == slots.end() ? std::nullopt : std::optional<size_t>(found - slots.begin());
    }
  };

  struct Plan {
    uint64_t version = 0;
    std::shared_ptr<const Layout> layout;
    std::optional<Time> replaced_at;
    std::vector<FlowSlot> dropped;  // by the plan that replaced it
  };

  struct Period {
    Interval interval;
    const Layout* layout = nullptr;
    std::vector<uint16_t> delivered;  // for each flow, one count per size class
    bool steady = false;              // they came at an even pace
  };

  // What one flow delivered in a burst. With that taken out, the rest of its report is steady.
  struct Burst {
    Interval interval;
    std::vector<uint16_t> delivered;  // by size class
  };

  // A flow of the newest plan.
  struct Current {
    FlowId id{};
    RoundTrip round_trip;
    Time delivered_at;
  };

  // Steady periods lose nothing by being joined, and a host that reports every second then costs no
  // more than one that does not.
  void add(Period period) {
    Period* last = periods.empty() ? nullptr : &periods.back();
    if (last == nullptr || !last->steady || !period.steady || last->layout != period.layout ||
        std::chrono::abs(period.interval.from - last->interval.to) > 50ms ||
        period.interval.to - last->interval.from > kRoutineReport) {
      periods.push_back(std::move(period));
      return;
    }
    last->interval.to = period.interval.to;
    for (size_t at = 0; at < period.delivered.size(); ++at)
      last->delivered[at] += period.delivered[at];
  }

  void forget_before(Time horizon) {
    const auto is_old = [&](const auto& it) { return it.interval.to < horizon; };
    std::erase_if(periods, is_old);
    for (auto own = bursts.begin(); own != bursts.end();) {
      std::erase_if(own->second, is_old);
      own = own->second.empty() ? bursts.erase(own) : own + 1;
    }
  }

  template <class Visit>
  void each_period(Interval touching, Visit visit) const {
    for (const Period& it : periods) {
      if (it.interval.to >= touching.from && it.interval.from <= touching.to) visit(it);
    }
  }

  // Calls `visit(period, count)` for each period with deliveries on the flow that touches `within`.
  template <class Visit>
  void each_delivery(FlowSlot slot, Interval within, std::optional<uint32_t> size_class,
                     Visit visit) const {
    const auto touches = [&](const Interval& it) {
      return it.to >= within.from && it.from <= within.to;
    };
    const auto offer = [&](const Interval& interval, std::span<const uint16_t> by_size) {
      uint32_t count = 0;
      for (size_t size = 0; size < by_size.size(); ++size) {
        if (!size_class || size == *size_class) count += by_size[size];
      }
      if (count > 0) visit(interval, count);
    };
    const Layout* layout = nullptr;
    std::optional<size_t> position;
    for (const Period& period : periods) {
      if (!touches(period.interval)) continue;
      if (std::exchange(layout, period.layout) != period.layout) {
        position = layout->position_of(slot);
      }
      if (!position) continue;
      const size_t sizes = layout->sizes.size();
      offer(period.interval, {&period.delivered[*position * sizes], sizes});
    }
    const auto own = bursts.find(slot);
    if (own == bursts.end()) return;
    for (const Burst& burst : own->second) {
      if (touches(burst.interval))
        offer(burst.interval, {burst.delivered.data(), burst.delivered.size()});
    }
  }

  std::vector<Plan> plans;  // oldest first
  std::vector<Period> periods;
  boost::container::flat_map<FlowSlot, std::vector<Burst>> bursts;
  std::vector<Current> current;
  // A loss is reported a timeout later than a delivery, so after this only good news is in.
  Time settled_until;
};

}  // namespace fabricscope::analyzer
