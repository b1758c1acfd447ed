#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/fabric/routes.h"
#include "proto/survey.pb.h"

namespace fabricscope::collector {

// The linear forwarding tables of InfiniBand switches, and where they lead in a topology. They are
// kept by their switches' names, since a table may come before the topology that has its switch.
class ForwardingTables {
 public:
  struct Way {
    // The port by which a packet enters each switch. Silent after a switch whose choice is unknown,
    // and throughout if that is the first.
    std::vector<TraceHop> hops;
    // It depends on tables of switches that `hops` does not name.
    bool astray = false;
  };

  explicit ForwardingTables(const Routes& routes) : routes_(routes), topology_(routes.topology()) {}

  // A switch that is adaptive, or whose survey has no table, loses the one that it had.
  void on_survey(Time now, const wire::Survey& survey);
  void take_over(const ForwardingTables& earlier);
  void forget_before(Time heard_at);

  bool empty() const { return by_name_.empty(); }
  // Zero for a switch with no table.
  Time heard_at(DeviceId device) const;
  // From one NIC to another, which has this LID.
  Way follow(PortId from, PortId to, uint32_t lid) const;
  // One of the switches that may forward otherwise than before.
  std::optional<DeviceId> take_changed();

 private:
  // To another switch, as the survey saw it.
  struct Cable {
    uint8_t port = 0;
    std::string far_device;
    std::string far_port;

    bool operator==(const Cable&) const = default;
  };
  struct Table {
    std::string ports;  // by LID
    std::vector<Cable> cables;
    Time heard_at;
  };
  struct Switch {
    std::shared_ptr<const Table> table;
    std::vector<TraceHop> leads_to;  // by port number
  };

  void place(const std::string& name, std::shared_ptr<const Table> table);
  TraceHop end_of(DeviceId device, const Cable& cable) const;
  TraceHop next_hop(DeviceId device, uint32_t lid) const;

  const Routes& routes_;
  const Topology& topology_;
  std::map<std::string, std::shared_ptr<Table>> by_name_;
  std::vector<Switch> switches_;  // by device; empty until there is a table
  std::set<DeviceId> changed_;
};

}  // namespace fabricscope::collector
