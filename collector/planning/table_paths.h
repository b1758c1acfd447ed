#pragma once

#include <map>
#include <set>
#include <vector>

#include "collector/planning/flow_table.h"
#include "collector/planning/forwarding_tables.h"

namespace fabricscope::collector {

struct TablePathOptions {
  // A poller repeats a table about every five minutes.
  Duration believed_for = 7min;
  // For a poller to find that routes have changed and say so, at its longest interval.
  Duration news_within = 30s;
  // A flow is still reported dark for this long after it has been rerouted.
  Duration darkness_lag = 10s;
  // Switches whose tables have changed wait for the next tick once this many legs have been seen
  // to.
  size_t most_legs_at_once = 100'000;
};

// Keeps the paths of legs between InfiniBand NICs in step with the forwarding tables. A path is
// widened to a set when a table is withdrawn or old, and when its flow has come back from darkness,
// as after a reroute, with no word from any of its switches.
class TablePaths {
 public:
  using Changes = std::vector<wire::PathRecord>;

  TablePaths(const NicPool& pool, FlowTable& flows, TablePathOptions options = {})
      : pool_(pool), flows_(flows), options_(options), tables_(pool.routes()) {}

  // Whether its path is a matter of tables, and not of traces.
  bool governs(const Leg& leg) const;

  void on_survey(Time now, const wire::Survey& survey);
  void take_over(const TablePaths& earlier) { tables_.take_over(earlier.tables_); }
  void on_dark(const Flow& flow);
  // These two set the paths that differ, and add their records to `changes`.
  void place(Time now, FlowId id, Changes& changes);
  void review(Time now, Changes& changes);

 private:
  struct Darkness {
    Time last_at;
    bool doubted = false;
  };

  ForwardingTables::Way follow(const Leg& leg) const;
  void place(Time now, LegRef leg, Changes& changes);
  bool is_vouched_for(const Flow& flow, Time since) const;
  void review_darkness(Time now, Changes& changes);
  void review_lids(Time now, Changes& changes);
  std::vector<LegRef> legs_at(DeviceId device) const;

  const NicPool& pool_;
  FlowTable& flows_;
  TablePathOptions options_;
  ForwardingTables tables_;
  Time reviewed_at_;
  bool surveyed_ = false;    // since the last review
  std::set<FlowId> astray_;  // they are not listed at every switch that matters to them
  std::map<FlowId, Darkness> dark_;
  std::vector<uint32_t> lids_;  // by position among the NICs, as of the last review
};

}  // namespace fabricscope::collector
