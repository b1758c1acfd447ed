#pragma once

#include "analyzer/detect/detector.h"
#include "analyzer/localize/loss_search.h"

namespace fabricscope::analyzer {

struct ProbeLossOptions {
  LossSearchOptions search;
  // A fault is current while its last loss is this recent. An unanswered probe may wait for two
  // routine reports before it counts.
  Duration current_for = 25s;
  // An incident opens after the first time if its cable or device is all but certain, and after the
  // second regardless: a few more seconds of probes usually settle it.
  Duration confirm_sure_for = 3s;
  Duration confirm_unsure_for = 15s;
  double sure_confidence = 0.99;
  // Below this the summary and the advice speak of several suspects.
  double clear_confidence = 0.9;
  // At the edges of a black hole a few probes always get through.
  double black_hole_ratio = 0.95;
  // RDMA throughput collapses at about this much loss.
  double page_ratio = 0.01;
  // A fault is over when it has not been seen for this long, and the probes that crossed it since
  // favour a third of its loss ratio over the whole by this many nats.
  Duration quiet_for = 60s;
  double recovery_nats = 10;
};

// packet_loss and black_hole: lost probes that one link, NIC, switch or host explains, or a NIC
// that refuses to send. The two kinds are one fault, so an incident may change from one to the
// other.
class ProbeLossDetector : public Detector {
 public:
  explicit ProbeLossDetector(ProbeLossOptions options = {}) : options_(options) {}

  const char* name() const override { return "probe_loss"; }
  std::vector<Finding> detect(const Evidence& evidence) override;
  void revise(const api::Incident& open, Finding& finding) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  ProbeLossOptions options_;
  std::vector<Component> faulty_;  // as of the last `detect`
};

}  // namespace fabricscope::analyzer
