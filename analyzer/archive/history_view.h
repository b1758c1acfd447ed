#pragma once

#include "analyzer/archive/rollup_store.h"
#include "common/fabric/topology.h"
#include "proto/history.pb.h"

namespace fabricscope::archive {

// What a history is asked of, by name: a device, one of its ports, or a link of that port.
struct Subject {
  std::string device;
  std::string port;
  std::string far_end;   // DEVICE:PORT
  bool one_way = false;  // from the port to the far end

  // "leaf-0", "gpu-01:eth0", "leaf-0:swp1->gpu-01:eth0" or "leaf-0:swp1<->gpu-01:eth0". It takes
  // the topology's spelling of the names that it knows.
  static Subject parse(const Topology& topology, std::string_view name);
  std::string name() const;
};

// A history has no more periods than this, nor can it be kept for longer.
inline constexpr int64_t kMostPeriods = 3660;

// All but its incidents. Nothing if neither the store nor the topology knows the subject.
Result<std::optional<api::History>> describe_history(RollupStore& store, const Topology& topology,
                                                     const Subject& subject, Grain grain,
                                                     Interval interval);

}  // namespace fabricscope::archive
