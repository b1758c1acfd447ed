#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analyzer/evidence/tally.h"
#include "common/fabric/flow.h"

namespace fabricscope::analyzer {

// When a NIC vouches that it was listening, and as which endpoint.
struct Listening {
  Interval interval;
  uint32_t fingerprint = 0;
};

struct Loss {
  Time sent_at;
  Time reported_at;
  uint64_t prober_epoch = 0;
  uint32_t sequence = 0;
  uint32_t target = 0;
  uint32_t size_class = 0;
  // Nothing until the responder has vouched, which it may never do.
  std::optional<Direction> direction;
};

// The probes of one flow that have recently gone missing. Most flows have none.
class FlowLosses {
 public:
  void add(const Loss& loss);
  void retract(uint64_t prober_epoch, uint32_t sequence);
  void add_receipt(Time now, const wire::Receipt& receipt);
  // Gives a direction to the unanswered probes that the responder now vouches for, and adds them to
  // `judged`.
  void judge_unanswered(std::span<const Listening> responder, std::vector<Loss>& judged);
  void forget_before(Time time);

  const std::vector<Loss>& all() const { return losses_; }
  bool empty() const { return losses_.empty() && receipts_.empty(); }
  bool has_unanswered() const { return has_unanswered_; }
  // The part of a report's period in which its deliveries were made: before the flow went dark.
  Interval lit_part(Interval period) const;
  // When its newest unanswered probe was sent.
  Time dark_at() const { return dark_at_; }

 private:
  struct Receipt {
    Time at;
    uint64_t prober_epoch;
    std::vector<uint32_t> sequences;
    bool answers_failed;
  };

  const Receipt* receipt_for(const Loss& loss) const;

  std::vector<Loss> losses_;
  std::vector<Receipt> receipts_;
  std::vector<Time> went_dark_;
  Time dark_at_;
  uint32_t dark_sequence_ = 0;
  bool has_unanswered_ = false;
};

}  // namespace fabricscope::analyzer
