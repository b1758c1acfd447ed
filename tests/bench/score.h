#pragma once

#include <array>
#include <string>
#include <vector>

#include "proto/api.pb.h"
#include "tests/sim/fault.h"

namespace fabricscope::bench {

// Precision is `right` of `claims`, and recall `right` of `faults`.
struct Hits {
  uint32_t faults = 0;
  uint32_t claims = 0;
  uint32_t right = 0;

  double f1() const { return right == 0 ? 0 : 2.0 * right / (faults + claims); }
  Hits& operator+=(const Hits& other);
};

// Listed suspects by their stated confidence.
struct Calibration {
  static constexpr std::array kFloors = {0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99};

  struct Bin {
    uint32_t suspects = 0;
    uint32_t right = 0;
    double confidence = 0;  // their sum

    Bin& operator+=(const Bin& other);
  };

  void add(double confidence, bool right);
  Calibration& operator+=(const Calibration& other);

  std::array<Bin, kFloors.size()> bins{};
};

struct Score {
  Hits exact;
  // An incident is right here if its list holds the component, wherever.
  Hits listed;
  uint32_t listed_suspects = 0;  // in the right ones, at their end
  uint32_t unresolved = 0;
  std::vector<Duration> times_to_name;  // Duration::max() for a miss
  Calibration at_opening;
  Calibration at_end;

  // Nothing for never.
  std::optional<Duration> time_to_name(double quantile) const;
  double share_named_within(Duration limit) const;
  Score& operator+=(const Score& other);
};

struct Truth {
  sim::Fault fault;
  sim::Verdict verdict;
  Time began_at;
};

// One incident, when it was first seen and when it was last.
struct Sighting {
  Time opened_at;
  api::Incident first;
  api::Incident last;
  bool about_noise = false;
};

// Whether the incident, as it stands, is the one that the fault should end as.
bool is_verdict(const api::Incident& incident, const sim::Verdict& verdict, bool blind);

struct Judgement {
  Score score;
  // Positions among the truths and the sightings.
  std::vector<size_t> missed;
  std::vector<size_t> unfounded;
};

// A fault is named by at most one incident, which must be right both when it opens and at its end.
// Every other incident is false, unless it is about noise.
Judgement judge(const std::vector<Truth>& truths, const std::vector<Sighting>& sightings,
                bool blind);

}  // namespace fabricscope::bench
