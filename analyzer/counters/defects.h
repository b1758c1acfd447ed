#pragma once

#include <map>
#include <string>
#include <vector>

#include "analyzer/counters/link_counters.h"

namespace fabricscope::analyzer {

struct DefectOptions {
  // A link may train at a low speed first, and a host's PCIe link too.
  Duration settle_for = 30s;
  // With nothing else to go by, a port is slow if this share of its like, and three at least,
  // agree.
  double least_agreement = 0.7;
  // A tenth of the ratio at which Ethernet's RS(544,514) code begins to lose frames.
  double high_ber = 2.4e-5;
  // Or this many times the port's own best, if that brings it to `notable_ber`.
  double ber_growth = 100;
  double notable_ber = 1e-6;
  // Half the light.
  double light_fall_db = 3;
  // NVSentinel's limit for a degraded port.
  double recoveries_per_minute = 5;
  // Errors are counted over this. A sound PCIe link corrects a few a day.
  Duration window = 5min;
  double fewest_pcie_corrections = 100;
};

// One way in which a port that is up falls short.
struct Defect {
  enum class Part : uint8_t { kLink, kSignal, kBond, kPcie };

  Part part;
  Metric::Id metric;  // that shows it
  PortId port;
  std::string text;  // "runs at 100 Gb/s, and the topology says 400"
};

// Judges ports by the topology, by their own past and by their like, in that order. It is made for
// one look at the evidence.
class DefectFinder {
 public:
  DefectFinder(const Evidence& evidence, const DefectOptions& options)
      : evidence_(evidence), options_(options) {}

  // Requires a port that has been read.
  void add_defects(PortId port, const stored::PortBest& best, std::vector<Defect>& defects);

 private:
  using Votes = std::map<double, uint32_t>;

  std::optional<double> usual_speed(PortId port);
  std::optional<double> usual_pcie(const std::string& model, Metric::Id metric);
  void check_link(PortId port, const stored::PortBest& best, std::vector<Defect>& defects);
  void check_signal(PortId port, const stored::PortBest& best, std::vector<Defect>& defects) const;
  void check_pcie(PortId port, std::vector<Defect>& defects);

  const Evidence& evidence_;
  const DefectOptions& options_;
  // By switch, and by whether the ports lead to hosts.
  std::map<std::pair<DeviceId, bool>, std::optional<double>> usual_speeds_;
  std::map<std::pair<std::string, Metric::Id>, std::optional<double>> usual_pcies_;
};

}  // namespace fabricscope::analyzer
