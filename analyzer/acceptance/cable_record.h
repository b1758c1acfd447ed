#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "analyzer/evidence/tally.h"
#include "proto/acceptance.pb.h"

namespace fabricscope::acceptance {

using analyzer::Interval;

// One counter of one port, over the part of a run for which it was counted.
struct Sum {
  double total = 0;
  Duration over{};
  Time first_at;  // of the readings in which it moved
  Time last_at;
};

// What one port has counted in a run.
struct Counts {
  // Periods come in order. One that has been added already, or lies outside the run, is left out.
  void add(Interval run, const api::CountedPeriod& period);

  Time until;       // the end of the last period
  Duration read{};  // whatever was counted
  Sum errors;
  double errors_in_doubt = 0;  // apart from those
  Sum link_downs;
  Sum rx_bytes;
  Sum tx_bytes;
  uint32_t resets = 0;
};

// All that a run remembers of one cable. Its size does not grow with the run, but for its
// incidents.
struct CableRecord {
  struct End {
    // Whose errors they are may change as other ports are read, so the newest are added afresh.
    Counts settled;
    Counts counts;
    analyzer::Tally probes;
    double probes_set_aside = 0;
    Duration probed{};
  };

  // `all` is the reply that `reading` came in, and `looked_at` are its incidents.
  void add(Interval run, const api::CableReadings& all, const std::set<std::string>& looked_at,
           const api::CableReading& reading);

  Time read_at;
  // With no periods: as it was when first read after the end of the run, or else last read.
  api::CableReading state;
  Time state_at;
  std::array<End, 2> ends;                   // near and far
  std::map<std::string, api::Blame> blames;  // by incident
  uint32_t carrier_losses = 0;
  Time carrier_lost_at;
  std::optional<Time> down_at;  // when it was first seen so
  Duration unattended{};
  std::string agent_problem;  // the last
  // By criterion, the first failure that its state has shown.
  std::map<std::string, api::CriterionResult> failures;
};

}  // namespace fabricscope::acceptance
