#pragma once

#include "analyzer/detect/avoided_links.h"
#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

struct LinkStateOptions {
  // Within LinkHistory::kMemory.
  size_t fewest_flaps = 3;
  // The NICs under a dead leaf all tell of it within this, and are then one finding.
  Duration confirm_for = 4s;
  // A NIC that has not worked yet may still be training its link.
  Duration confirm_at_start_for = 45s;
  // For a switch that routing goes round.
  Duration confirm_switch_for = 20s;
  // One avoided cable may be the first news of a dead switch, until traces pass both its ends.
  Duration confirm_alone_for = 35s;
  // One direction alone is most likely a cable on its way back, whose other has been traced first.
  Duration confirm_one_way_for = 60s;
  // In nats: about one false alarm in 400 rehashes of the whole fabric.
  double avoidance_margin = 6;
  // This share of a device's cables, and two at least, make the fault the device's.
  double device_share = 0.8;
  // Half the flap memory, so that the downs of one flap fall into one incident.
  Duration up_for = 150s;
  // In the largest fabrics, polarization is suspected this long after it has emptied a link.
  Duration polarization_lag = 5min;
};

// link_down: a NIC has lost carrier; or a cable between switches is down by its ports' word, or
// because routing goes round it. link_flap: a cable has gone down again and again, as its NIC, its
// ports' counters or short outages in both directions tell. The cables of one switch or host are
// one fault.
class LinkStateDetector : public Detector {
 public:
  explicit LinkStateDetector(LinkStateOptions options = {}) : options_(options) {}

  const char* name() const override { return "link_state"; }
  void recall(const Evidence& evidence, const Memory& memory) override;
  std::vector<Finding> detect(const Evidence& evidence) override;
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  void find_flaps(const Evidence& evidence, std::vector<Finding>& findings) const;
  void find_lost_carriers(const Evidence& evidence, std::vector<Finding>& findings) const;
  void add_ports_down(const Evidence& evidence, std::vector<Finding>& detours) const;
  void find_detours(const Evidence& evidence, std::vector<Finding>& findings) const;
  bool was_starved(const Topology& topology, const api::Incident& incident,
                   const Component& suspect) const;

  LinkStateOptions options_;
  StarvingSwitches starving_;
  Time polarized_since_;
  // The cables that open incidents have as down both ways, on their own or with their switch.
  std::set<std::string> down_cables_;
  std::set<std::string> down_with_device_;
};

}  // namespace fabricscope::analyzer
