#pragma once

#include <span>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "analyzer/localize/component.h"
#include "proto/acceptance.pb.h"

namespace fabricscope::acceptance {

// What the analyzer's diagnoses mean for single cables. It points into its arguments.
class Faults {
 public:
  // `incidents` may include faults that are not yet confirmed.
  Faults(const analyzer::Evidence& evidence, std::span<const api::Incident> incidents);

  // Adds those that suspect the port's cable, or a device at its ends.
  void add_blames(PortId port, api::CableReading& cable) const;
  // Counts the probes that arrived at the port, apart from those that another fault may have cost.
  void count_probes(PortId port, analyzer::Interval period, api::EndReading& end) const;

 private:
  struct Fault {
    const api::Incident* incident;
    std::vector<std::pair<analyzer::Component, double>> suspects;  // with their confidence
    Time seen_at;
    bool loses_probes = false;
  };

  bool may_have_hit(const Fault& fault, analyzer::LegId leg) const;
  Time still_losing_at(const Fault& fault) const;

  const analyzer::Evidence& evidence_;
  std::vector<Fault> faults_;
};

}  // namespace fabricscope::acceptance
