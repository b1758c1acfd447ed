#pragma once

#include "analyzer/counters/pause_trees.h"
#include "analyzer/detect/counter_detector.h"

namespace fabricscope::analyzer {

struct CongestionOptions {
  // A burst overflows a queue now and then in any fabric, so discards must keep coming.
  // Some switches refresh them only once a minute.
  Duration window = 4min;
  double fewest_discards = 100;
  uint32_t fewest_periods = 3;
  // A switch also discards stray protocols on the way in, at a trickle.
  double least_ingress_per_second = 5;
  double ingress_load = 0.9;
  Duration quiet_for = 2min;
  // RDMA throughput collapses at about this much loss.
  double page_ratio = 0.01;
  // Marks and pauses are how a lossless fabric works under a training job. They are told of, as
  // information, only when they are heavy and do not let up.
  double marked_share = 0.2;
  Duration lossless_for = 3min;
  // A NIC should keep up with its own link.
  Duration slow_receiver_for = 1min;
  double slow_receiver_share = 0.1;
  // When more hosts than this are slow together, it is how they are built or used.
  size_t most_slow_receivers = 4;
};

// congestion: a queue keeps overflowing, marking or pausing because its link is full; or a NIC
// keeps discarding or pausing because it cannot take in what arrives. Discards with no sign of a
// queue are left to the probes, since an ACL or a VLAN filter counts the same way.
class CongestionDetector : public CounterDetector {
 public:
  static constexpr const char* kName = "congestion";

  explicit CongestionDetector(std::shared_ptr<PauseWatch> pauses, CongestionOptions options = {})
      : CounterDetector(1s, options.quiet_for), pauses_(std::move(pauses)), options_(options) {}

  const char* name() const override { return kName; }
  bool accounts_for(Time /*since*/, const Symptom& symptom) const override {
    return symptom.kind == "latency";
  }
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;
  bool continues(const Evidence& evidence, const stored::Tracked& open, const Finding& finding,
                 bool confirmed) const override;

 private:
  std::vector<Finding> find(const Evidence& evidence) override;
  std::optional<std::string> why_over(const Evidence& evidence, const Component& suspect,
                                      const stored::Tracked& tracked) const override;

  void find_discards(const Evidence& evidence, std::vector<Finding>& findings) const;
  void find_slow_receivers(const Evidence& evidence, std::vector<Finding>& findings) const;
  void find_full_links(const Evidence& evidence, std::vector<Finding>& findings) const;
  void find_marks(const Evidence& evidence, std::vector<Finding>& findings) const;

  std::shared_ptr<PauseWatch> pauses_;
  CongestionOptions options_;
};

}  // namespace fabricscope::analyzer
