#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "analyzer/archive/port_record.h"
#include "analyzer/evidence/evidence.h"
#include "analyzer/localize/component_set.h"

namespace fabricscope::archive {

// What probes and counters show of every link in one minute. It is of one edition of the evidence.
class LinkMinute {
 public:
  // It keeps its memory from one minute to the next.
  void begin(const Topology& topology, Time minute);
  // A leg counts on each link that it is certain to cross. One that lost probes on its way through
  // some of `faults` counts only there.
  void add_flows_of(const analyzer::Evidence& evidence, DeviceId host,
                    const analyzer::ComponentSet& faults);

  // These need the flows of every host.
  PortRecord of_port(const analyzer::Evidence& evidence, PortId port) const;
  PortRecord of_fabric() const;

 private:
  struct Link {
    float sent = 0;
    float lost = 0;
    float lost_elsewhere = 0;
    float round_trip_ns = 0;  // the sum over `timed` flows
    uint32_t timed = 0;
  };
  struct Flow {
    double delivered = 0;
    uint32_t round_trip_ns = 0;
  };

  void gather_flows(const analyzer::HostProbes& probes);
  void add_lossy_leg(const analyzer::Evidence& evidence, const Path& path, analyzer::Tally tally,
                     const analyzer::ComponentSet& faults);

  analyzer::Interval interval_;
  std::vector<Link> links_;
  analyzer::Tally fabric_;
  // Of one host.
  boost::unordered_flat_map<analyzer::FlowSlot, Flow> flows_;
  std::vector<double> delivered_;  // by position in a layout
};

}  // namespace fabricscope::archive
