#pragma once

#include <map>

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "analyzer/evidence/tally.h"
#include "common/fabric/planes.h"
#include "proto/agent.pb.h"

namespace fabricscope::analyzer {

// What SRv6 loop probes show of each cable, and which cables a transport should keep off. A loop
// through a leaf alone judges the NIC's cable. While that is clean, one through a spine judges the
// uplink. It judges as each report comes, and does not wait for a tick.
//
// A cable goes by the lower id of its two ports.
class LoopTable {
 public:
  // Routine reports are 10 s apart.
  static constexpr Duration kProbedWithin = 35s;

  struct Denial {
    Time since;
    Time lost_at;
    Time dead_at;  // when it last lost every probe for a while; zero if never
    Tally tally;   // since its trouble began
    bool has_carrier = true;
    bool has_worked = false;
    uint32_t leaks = 0;  // reports in which probes came back between losses
    uint32_t clean = 0;  // probes since the last loss
    uint32_t clean_needed = 0;

    bool is_dead() const;
  };
  // Denied cables that are one fault: a cable alone, or most of a switch's.
  struct Fault {
    std::optional<DeviceId> device;
    std::vector<PortId> cables;
  };

  explicit LoopTable(const Topology& topology);

  void add(Interval period, DeviceId host, const wire::LoopReport& report);
  void on_carrier_lost(Time at, PortId nic);
  void on_tick(Time now);

  // Ids change with the topology, and names do not.
  using ByName = std::vector<std::pair<std::array<std::string, 2>, Denial>>;
  ByName release() const;
  void adopt(const ByName& earlier);

  static PortId cable_at(PortId port) { return std::min(port, far_end(port)); }
  const Planes& planes() const { return planes_; }
  // Whether a loop has lately told of the port's cable, for good or ill.
  bool is_probed(PortId port) const;
  const std::map<PortId, Denial>& denied() const { return denied_; }
  // Whether it is denied itself, or with its switch.
  bool is_denied(PortId port) const;
  // Switches first.
  const std::vector<Fault>& faults() const;
  // Changes whenever the denied cables do.
  uint64_t changes() const { return changes_; }
  // What keeps NICs from sending their loops.
  const std::map<PortId, std::string>& problems() const { return problems_; }
  // The least loss on a NIC's cable that would be denied within two minutes, 99 times in 100, at
  // the pace of most loops. An uplink has twice the probes.
  double faintest_loss() const;
  // Loop probes that came back, in the reports since then.
  uint64_t delivered_since(Time since) const;

 private:
  // One NIC's loop over a cable, from a loss until it has had none for a while.
  struct Witness {
    PortId nic{};
    Tally tally;
    uint32_t streak = 0;
    uint32_t lossy_reports = 0;
    Time first_lost_at;
    Time lost_at;
  };
  struct Counts {
    uint32_t delivered = 0;
    uint32_t lost = 0;
    uint32_t streak = 0;
    bool is_whole = true;  // its NIC sent every probe, and could take in all that came back
  };
  using Witnesses = boost::container::small_vector<Witness, 2>;

  void count(Time at, PortId cable, PortId nic, Counts counts);
  void judge(Time at, PortId cable, const Witnesses& witnesses);
  bool is_credible(PortId cable, const Witness& witness) const;
  Denial& deny(Time at, PortId cable, Time since);
  bool is_most_of(DeviceId device, const std::vector<PortId>& cables) const;

  const Topology& topology_;
  Planes planes_;
  Time now_;
  // By cable, in seconds since 1970.
  std::vector<uint32_t> probed_at_;
  std::vector<bool> has_worked_;
  boost::unordered_flat_map<PortId, Witnesses> witnesses_;
  std::map<PortId, Denial> denied_;
  std::map<PortId, std::string> problems_;
  std::map<std::chrono::sys_seconds, uint64_t> delivered_;
  double pace_ = 0;  // of a loop, in probes a second
  uint64_t changes_ = 0;
  mutable bool is_grouped_ = true;
  mutable std::vector<Fault> faults_;
  mutable std::vector<DeviceId> denied_switches_;  // in order
};

}  // namespace fabricscope::analyzer
