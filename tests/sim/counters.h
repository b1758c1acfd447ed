#pragma once

#include <map>
#include <memory>
#include <set>

#include "agent/counters/ledger.h"
#include "tests/sim/world.h"

namespace fabricscope::sim {

// What one port's hardware counts and shows. Only the metrics that have a rate are counted.
struct PortModel {
  std::map<MetricKey, double> per_second;
  std::map<MetricKey, double> totals;
  std::map<MetricKey, double> shown;  // the totals as last refreshed, where that is seldom
  std::map<MetricKey, double> levels;
  std::map<MetricKey, uint64_t> ceilings;
  wire::PortFacts facts;
  int outages = 0;
};

struct CounterOptions {
  bool polls_switches = true;
  // Many switches count pause frames, and not how long they lasted.
  bool switches_time_pauses = true;
  int64_t read_every_s = 10;
  // How often a switch brings its counters up to date.
  int64_t refresh_every_s = 1;
};

// The counters of every port, under a steady job, read through the shipped ledgers: a
// NIC's by its host's agent, and a switch's by whichever of two pollers the collector tells to.
class Counters {
 public:
  static constexpr double kSpeedGbps = 400;
  static constexpr double kUsualLoad = 0.4;
  static constexpr double kPacketBytes = 4096;
  static constexpr uint8_t kPriority = 3;
  static constexpr std::array kPollers = {"poller-1", "poller-2"};

  Counters(World& world, collector::Collector& collector, const CounterOptions& options, Dice dice);

  void run_second();

  PortModel& port(PortId id) { return ports_[index(id)]; }
  double packets_per_second(LinkId link) {
    return port(from_port(link)).per_second.at(Metric::TX_PACKETS);
  }
  void set_load(LinkId link, double share);
  // The receiver holds the sender back with PFC for this share of the time.
  void set_paused(LinkId link, double share);
  // A switch that is down cannot be read, and comes back with its counters at zero.
  void set_down(const Place& place, bool down);

  void kill_poller(const std::string& name) { pollers_.at(name).alive = false; }
  // As with a wrong password.
  void lock_out(const std::string& poller, const std::string& device) {
    pollers_.at(poller).locked_out.insert(device);
  }

 private:
  struct Poller {
    std::map<std::string, agent::Ledger> ledgers;  // by switch
    std::set<std::string> locked_out;
    uint64_t reports = 0;
    bool alive = true;
  };

  void set_up(PortId id);
  bool is_due(DeviceId device) const;
  agent::PortReading read(PortId id) const;
  Result<agent::Reading> read_switch(const Poller& poller, DeviceId device) const;
  void read_nics(uint32_t host);
  void poll(const std::string& name, Poller& poller);

  World& world_;
  collector::Collector& collector_;
  CounterOptions options_;
  std::vector<PortModel> ports_;
  std::vector<int64_t> phases_;                // by device
  std::vector<std::optional<Time>> up_since_;  // by device
  std::map<PortId, agent::Ledger> nic_ledgers_;
  std::map<std::string, Poller> pollers_;
};

}  // namespace fabricscope::sim
