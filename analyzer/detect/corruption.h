#pragma once

#include "analyzer/detect/counter_detector.h"

namespace fabricscope::analyzer {

struct CorruptionOptions {
  // Ten in five minutes is the 120 an hour at which InfiniBand fabrics commonly fail a cable. They
  // must come in several readings, so that a technician's elbow is not an incident.
  Duration window = 5min;
  double fewest_errors = 10;
  uint32_t fewest_periods = 3;

  // RDMA throughput collapses at about this much loss.
  double page_ratio = 0.01;
  // It is over when a window has had no more errors than this.
  double most_stray_errors = 2;
};

// corruption: a cable keeps damaging frames, though too few for probes to notice. Errors that came
// with a link-down, that were passed on by a switch, or that follow the load do not count. If
// nothing shows where frames that were passed on came from, they are one incident of their own.
class CorruptionDetector : public CounterDetector {
 public:
  explicit CorruptionDetector(CorruptionOptions options = {})
      : CounterDetector(1s, options.window), options_(options) {}

  const char* name() const override { return "corruption"; }

  bool accounts_for(Time /*since*/, const Symptom& /*symptom*/) const override { return false; }
  void recall(const Evidence& evidence, const Memory& memory) override;

 private:
  std::vector<Finding> find(const Evidence& evidence) override;
  std::optional<std::string> why_over(const Evidence& evidence, const Component& suspect,
                                      const stored::Tracked& tracked) const override;

  std::optional<std::string> part_of(const stored::Tracked& tracked) const override;

  CorruptionOptions options_;
  // An incident on a cable that loses or damages packets, which may be the source of any others.
  std::optional<std::string> lossy_cable_;
};

}  // namespace fabricscope::analyzer
