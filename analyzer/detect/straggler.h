#pragma once

#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

struct LiveJob;

struct StragglerOptions {
  // On top of the six rounds and one tick that lateness must last to be told at all.
  Duration confirm_for = 1s;
  // The fabric's detectors have this long to name the link that slows a job's transfers.
  Duration unexplained_for = 30s;
  Duration well_for = 20s;
  // Transfers have recovered within this of their usual time, or with this share of the excess
  // left.
  double recovered_transfer = 1.15;
  double recovered_excess = 0.25;
};

// straggler: a job keeps waiting for some ranks, or its transfers have slowed and no incident of
// the fabric says why. Uneven work and passing pauses have no host to blame, and open nothing.
class StragglerDetector : public Detector {
 public:
  explicit StragglerDetector(std::shared_ptr<const JobFabric> fabric, StragglerOptions options = {})
      : fabric_(std::move(fabric)), options_(options) {}

  const char* name() const override { return "straggler"; }
  Family family() const override { return Family::kJobs; }
  std::vector<Finding> detect(const Evidence& evidence) override;
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  Finding slow_transfers(const LiveJob& job) const;

  std::shared_ptr<const JobFabric> fabric_;
  StragglerOptions options_;
};

// Keeps jobs from being called healthy while their transfers are slower than their open incidents
// remember them. Called at each tick, before anything reads the jobs.
void hold_jobs_to_incidents(const Evidence& evidence, const std::vector<stored::Tracked>& tracked);

}  // namespace fabricscope::analyzer
