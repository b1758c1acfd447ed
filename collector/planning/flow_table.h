#pragma once

#include <deque>
#include <vector>

#include "collector/planning/by_nic.h"
#include "collector/planning/flow_slab.h"
#include "common/base/prefetch.h"
#include "common/fabric/link_cover.h"

namespace fabricscope::collector {

// By direction. 0 stands for any.
using PortPair = std::array<uint16_t, 2>;

// The flows, indexed by NIC, by link and by switch, and the hosts whose plans they have changed.
// Each change costs the same however large the fabric. A flow stays at one address until retired.
class FlowTable {
 public:
  // A flow as one of its NICs has it.
  struct End {
    Planned* planned;
    PortId peer;
    ClassIndex class_index;
    bool temporary;
  };
  // A NIC's routine flows in one class.
  struct Count {
    uint16_t probed = 0;
    uint16_t answered = 0;
  };

  FlowTable(const NicPool& pool, const std::vector<uint32_t>& traffic_classes,
            bool expects_flows = true);
  FlowTable(const FlowTable&) = delete;
  FlowTable& operator=(const FlowTable&) = delete;

  // Adds a flow, with random source ports where none is given. Requires NICs that can pair.
  Planned& propose(Time now, PortId src, PortId dst, ClassIndex class_index, Random& random,
                   bool temporary = false, PortPair ports = {});
  // Leaves out a flow that it has, or whose class is not planned for.
  void adopt(Time now, Flow flow);
  void retire(FlowId id);
  void set_temporary(Planned& planned, bool temporary);
  void set_path(const wire::PathRecord& path);
  // The same, and returns the record that says so.
  wire::PathRecord set_path(LegRef leg, const std::vector<TraceHop>& hops, Time traced_at,
                            uint32_t vague_hops = 0);
  void ask_for_trace(LegRef leg);
  // Stops waiting for the first traces of flows added before then.
  void give_up_on_traces(Time added_before);

  void touch(DeviceId host);
  // Those so far. Taking them may add more.
  const std::vector<DeviceId>& touched() const { return touched_; }
  // The hosts whose plans must be written again.
  std::vector<DeviceId> take_touched();
  // The flows added since the last call. Some may have been retired.
  std::vector<FlowId> take_added() { return std::exchange(added_, {}); }

  Planned* find(FlowId id) const { return flows_.find(id); }
  const FlowSlab& flows() const { return flows_; }
  // These two are in the order of their adding.
  const std::vector<End>& flows_from(PortId nic) const { return loads_[nic].probed; }
  const std::vector<End>& flows_to(PortId nic) const { return loads_[nic].answered; }
  size_t awaited() const { return awaited_; }

  ClassIndex classes() const { return static_cast<ClassIndex>(classes_.size()); }
  Count count(ClassIndex of, PortId nic) const { return classes_[of].counts[index(nic)]; }
  const LinkCover& cover(ClassIndex of) const { return classes_[of].cover; }

  // The legs whose traces name this switch.
  std::vector<LegRef> legs_through(DeviceId device) const;
  // Up to `count` of them, spread evenly over its ports.
  std::vector<LegRef> some_legs_through(DeviceId device, size_t count) const;

 private:
  struct Load {
    std::vector<End> probed;
    std::vector<End> answered;
    uint32_t published_answered = 0;
    bool answered_changed = false;
  };
  struct Class {
    std::optional<uint8_t> traffic_class;
    LinkCover cover;
    std::vector<Count> counts;  // by port
  };

  Planned& insert(Time now, Flow flow, ClassIndex class_index, bool temporary);
  void count_in(const Planned& planned, int step);
  void on_load_change(const Flow& flow);
  void stop_awaiting(Planned& planned);
  void prefetch_lists(const Leg& leg) const;
  void list_hops(const Planned& planned, Direction direction);
  void unlist_hops(const Planned& planned, Direction direction);
  LegRef leg_of(uint32_t key) const;

  const NicPool& pool_;
  const Topology& topology_;
  FlowSlab flows_;
  uint64_t last_id_ = 0;
  ByNic<Load> loads_;
  std::vector<Class> classes_;
  std::vector<std::vector<uint32_t>> legs_by_hop_;  // by the port that answered

  size_t awaited_ = 0;
  std::deque<std::pair<Time, FlowId>> awaited_since_;
  std::vector<FlowId> added_;
  std::vector<PortId> answered_changed_;
  std::vector<bool> is_touched_;  // by device
  std::vector<DeviceId> touched_;
};

}  // namespace fabricscope::collector
