#pragma once

#include <array>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "analyzer/evidence/port_history.h"
#include "common/fabric/topology.h"

namespace fabricscope::analyzer {

// How the reading of a switch or a NIC is going.
struct SourceState {
  std::string reader;  // the agent
  std::string protocol;
  std::string problem;
  bool failed = false;
  Time heard_at;
  std::optional<Time> read_at;
  std::string stray_port;  // a port that it has and the topology lacks, as an example
};

// The counters of the topology's ports. Any other port is spare, and is not kept.
class PortTable {
 public:
  // A quiet port is reported once a minute, with the next routine report.
  static constexpr Duration kStaleAfter = 100s;
  static constexpr Duration kSignMemory = 5min;

  // What spares each detector a walk over every port.
  enum class Sign : uint8_t { kErrors, kLinkDowns, kDiscards, kMarks, kPauses, kRetries, kEnd };

  explicit PortTable(const Topology& topology) : topology_(topology) {}

  // `host` is the reader's. Adding `offset` to the report's times gives the log's.
  void add(Time at, const std::string& reader, std::optional<DeviceId> host, Duration offset,
           const wire::CounterReport& report);
  void on_tick(Time now);

  // Ids change with the topology, and names do not.
  struct ByName {
    std::vector<std::pair<std::string, std::unique_ptr<PortHistory>>> ports;
    std::vector<std::pair<std::string, SourceState>> sources;
  };
  ByName release() &&;
  void adopt(ByName&& earlier);

  // Null for a port that has never been read.
  const PortHistory* find(PortId port) const {
    return ports_.empty() ? nullptr : ports_[index(port)].get();
  }
  // Null also for one whose source is failing, or has not told of it lately.
  const PortHistory* current(PortId port) const;
  // Null for a switch that has not been heard from, and for a NIC that has no problem.
  const SourceState* source_of(PortId port) const;
  const std::map<DeviceId, SourceState>& switches() const { return switches_; }
  const std::map<PortId, SourceState>& nics_with_problems() const { return nics_with_problems_; }

  // Every port that has been read, in no order.
  std::span<const PortId> known() const { return known_; }
  // The ports that have lately shown the sign, and when they last did.
  const std::map<PortId, Time>& showing(Sign sign) const { return signs_[index(sign)]; }
  // Those that last said that their link is down.
  const std::set<PortId>& down() const { return down_; }
  // Whether any port has counted PFC frames, if only as none.
  bool has_pfc_counters() const { return has_pfc_counters_; }
  // Changes whenever a NIC's model, firmware or PFC priorities do.
  uint64_t setting_changes() const { return setting_changes_; }

 private:
  void note_signs(PortId port, const Period& period);
  void note_far_end(PortId port, const std::string& serial_before, const Period* period);
  void add_period(PortId port, Interval span, const wire::PortPeriod& period);

  const Topology& topology_;
  Time now_;
  std::vector<std::unique_ptr<PortHistory>> ports_;  // empty until the first is read
  std::vector<PortId> known_;
  std::map<DeviceId, SourceState> switches_;
  std::map<PortId, SourceState> nics_with_problems_;
  std::array<std::map<PortId, Time>, index(Sign::kEnd)> signs_;
  std::set<PortId> down_;
  bool has_pfc_counters_ = false;
  uint64_t setting_changes_ = 0;
};

}  // namespace fabricscope::analyzer
