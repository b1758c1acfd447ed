#pragma once

#include <array>

#include "collector/planning/nic_pool.h"
#include "collector/planning/options.h"
#include "common/fabric/flow.h"

namespace fabricscope::collector {

// A flow, and what the collector remembers of it.
struct Planned {
  struct Tracing {
    uint32_t serial = 0;   // a change asks the agent for a trace
    bool asked = false;    // and none has come since
    bool sampled = false;  // traced even while packets are sprayed
    uint8_t holes = 0;     // traces in a row that were silent at a hop, and not after it
  };

  std::array<Tracing, 2> tracing{};  // by direction
  uint8_t switches = 0;              // on a shortest path
  ClassIndex class_index = 0;
  bool temporary : 1 = false;  // asked for by the analyzer, so no part of a NIC's routine flows
  bool awaited : 1 = false;    // its first traces have yet to come
  bool logged : 1 = false;     // in a plan of its prober's
  uint32_t slot = 0;           // the table's short name for it
  Flow flow;
  Time lossy_at;
  Time bursted_at;
};

inline bool is_lossy(Time now, const Planned& planned, const PlannerOptions& options) {
  return now - planned.lossy_at < options.keep_lossy_for;
}

// Whether the analyzer is likely to be weighing this flow's evidence.
inline bool is_witness(Time now, const Planned& planned, const PlannerOptions& options) {
  return is_lossy(now, planned, options) || now - planned.bursted_at < options.keep_bursted_for;
}

struct LegRef {
  Planned* planned;
  Direction direction;

  const Leg& leg() const { return planned->flow.leg(direction); }
  Planned::Tracing& tracing() const { return planned->tracing[index(direction)]; }
};

}  // namespace fabricscope::collector
