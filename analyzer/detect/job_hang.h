#pragma once

#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

// job_hang: a job has completed nothing for far longer than it ever paused, while its agents watch.
class JobHangDetector : public Detector {
 public:
  explicit JobHangDetector(std::shared_ptr<const JobFabric> fabric) : fabric_(std::move(fabric)) {}

  const char* name() const override { return "job_hang"; }
  Family family() const override { return Family::kJobs; }
  std::vector<Finding> detect(const Evidence& evidence) override;
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  std::shared_ptr<const JobFabric> fabric_;
};

}  // namespace fabricscope::analyzer
