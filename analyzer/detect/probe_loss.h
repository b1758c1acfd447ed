#pragma once

#include "analyzer/detect/loss_cause.h"
#include "analyzer/localize/component_set.h"
#include "analyzer/localize/loss_search.h"

namespace fabricscope::analyzer {

struct ProbeLossOptions {
  LossAccountOptions account;
  LossCauseOptions cause;
  // Faults that begin together may be one pause storm. Where PFC is counted, they wait for that.
  Duration together_within = 10s;
  Duration wait_for_counters = 25s;
  // Most of the analyzer's work would otherwise go into finding the same faults again.
  Duration review_every = 5s;
  // A fault that has not been found for this long has to prove itself on new losses alone, and so
  // has anything that would take its place.
  Duration past_after = 7s;
  // A fault is over when it has not been seen for this long, and the probes that crossed it since
  // favour a third of its loss ratio over the whole by this many nats.
  Duration quiet_for = 60s;
  double recovery_nats = 10;
};

// packet_loss and black_hole: lost probes that one link, NIC, switch or host explains, or a NIC
// that refuses to send. misconfiguration: the same, if a link takes all of the largest probes and
// no others. corruption and congestion: the same, if its counters give that cause. These kinds are
// one fault, so an incident may change from one to another.
class ProbeLossDetector : public Detector {
 public:
  static constexpr const char* kName = "probe_loss";

  explicit ProbeLossDetector(std::shared_ptr<LossSearch> search, ProbeLossOptions options = {})
      : search_(std::move(search)), options_(options) {}

  const char* name() const override { return kName; }
  void recall(const Evidence& evidence, const Memory& memory) override;
  std::vector<Finding> detect(const Evidence& evidence) override;
  bool continues(const Evidence& evidence, const stored::Tracked& open, const Finding& finding,
                 bool confirmed) const override;
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  void recall_storms(const Evidence& evidence, const Memory& memory);
  Time onset_of(const Evidence& evidence, const LocatedFault& fault) const;
  void wait_for_counters(const Evidence& evidence, std::span<Finding> findings) const;
  bool is_past(const Evidence& evidence, const stored::Tracked& open) const;
  void score_recovery(const Evidence& evidence, const Component& suspect,
                      stored::Tracked& tracked) const;

  std::shared_ptr<LossSearch> search_;
  ProbeLossOptions options_;
  std::vector<KnownFault> known_;  // those that are past, or not due for a review
  // When its faults began, by subject.
  std::map<std::string, Time> onsets_;
  bool in_a_wide_storm_ = false;
  ComponentSet faulty_;  // as of the last `detect`
};

}  // namespace fabricscope::analyzer
