#pragma once

#include <string>
#include <vector>

#include "collector/collector.h"
#include "tests/sim/agenda.h"
#include "tests/sim/tracers.h"

namespace fabricscope::sim {

// The most probes that bursts have added in one second.
struct BurstPeaks {
  uint32_t sent_by_nic = 0;
  uint32_t answered_by_nic = 0;
  uint32_t in_all = 0;
};

// Every host's agent as the collector sees it: it registers, follows plans and reports. Times are
// those of the traffic.
class Agents {
 public:
  Agents(const Topology& topology, collector::Collector& collector, Agenda& agenda,
         Machines& machines, Traffic& traffic, Tracers& tracers, Dice dice);

  // Takes up the plans and bursts that the collector has for them.
  void hear_news();
  void send_due_reports();
  // Gives the collector what has been sent. It is a call of its own so that it can be timed.
  void hand_over_reports();

  // Stops nest: an agent runs again when each has had its start.
  void stop(DeviceId device, bool cleanly);
  void start(DeviceId device);
  void stall(DeviceId device, Duration length);
  void hold_reports(DeviceId device, Duration length);
  // Applies `change` to the NIC's true state. Its agent notices a moment later.
  void change_nic(PortId port, const std::function<void(Nic&)>& change);

  bool is_running(DeviceId device) const;
  const BurstPeaks& burst_peaks() const { return burst_peaks_; }

 private:
  Time now() const { return traffic_.now(); }
  const std::string& name_of(const Host& host) const { return topology_.device(host.device).name; }
  void boot(uint32_t host);
  void wake(uint32_t host);
  void scan_nics(uint32_t host);
  void open(uint32_t nic);
  void enrol(const Host& host);
  void fetch_plan(uint32_t host);
  void adopt(uint32_t host, const wire::Plan& plan);
  void begin_period(uint32_t host);
  void cut_report(uint32_t host);
  void report_nic(const Host& host, uint32_t position, wire::Report& report);
  void deliver(Host& host);

  const Topology& topology_;
  collector::Collector& collector_;
  Agenda& agenda_;
  Machines& machines_;
  Traffic& traffic_;
  Tracers& tracers_;
  Dice dice_;
  std::vector<std::pair<Duration, wire::ReportBatch>> in_transit_;  // with the sender's skew
  BurstPeaks burst_peaks_;
};

}  // namespace fabricscope::sim
