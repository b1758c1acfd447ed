#pragma once

#include "analyzer/counters/pause_trees.h"
#include "analyzer/detect/counter_detector.h"

namespace fabricscope::analyzer {

struct CongestionOptions {
  // A burst overflows a queue now and then in any fabric, so discards must keep coming.
  Duration window = 2min;
  double fewest_discards = 100;
  uint32_t fewest_periods = 3;
  // RDMA throughput collapses at about this much loss.
  double page_ratio = 0.01;
  // Marks and pauses are how a lossless fabric works under a training job. They are told of, as
  // information, only when they are heavy and do not let up.
  double marked_share = 0.2;
  Duration lossless_for = 3min;
  // A NIC should keep up with its own link.
  Duration slow_receiver_for = 1min;
};

// congestion: a queue keeps overflowing, marking or pausing because its link is full; or a NIC
// keeps discarding or pausing because it cannot take in what arrives. Discards with no sign of a
// queue are left to the probes, since an ACL or a VLAN filter counts the same way.
class CongestionDetector : public CounterDetector {
 public:
  explicit CongestionDetector(std::shared_ptr<PauseWatch> pauses, CongestionOptions options = {})
      : CounterDetector(1s, options.window), pauses_(std::move(pauses)), options_(options) {}

  const char* name() const override { return "congestion"; }
  bool accounts_for(Time /*since*/, const Symptom& symptom) const override {
    return symptom.kind == "latency";
  }
  bool continues(const Evidence& evidence, const stored::Tracked& open, const Finding& finding,
                 bool confirmed) const override;

 private:
  std::vector<Finding> find(const Evidence& evidence) override;
  std::optional<std::string> why_over(const Evidence& evidence, const Component& suspect,
                                      const stored::Tracked& tracked) const override;

  void find_discards(const Evidence& evidence, std::vector<Finding>& findings) const;
  void find_pauses(const Evidence& evidence, std::vector<Finding>& findings) const;
  void find_marks(const Evidence& evidence, std::vector<Finding>& findings) const;

  std::shared_ptr<PauseWatch> pauses_;
  CongestionOptions options_;
};

}  // namespace fabricscope::analyzer
