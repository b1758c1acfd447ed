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
  bool behind_a_queue = false;  // the flow's round trip was raised in the same report
};

// The probes of one flow that have recently gone missing. Most flows have none.
class FlowLosses {
 public:
  void add(const Loss& loss);
  void retract(uint64_t prober_epoch, uint32_t sequence);
  void add_receipt(Time now, const wire::Receipt& receipt);
  // Gives a direction to the unanswered probes that the responder now vouches for, and adds them to
  // `judged`. Returns whether some are too new for a responder `heard_until` then to have spoken.
  bool judge_unanswered(std::span<const Listening> responder, Time heard_until,
                        std::vector<Loss>& judged);
  // Returns whether it may now have less.
  bool forget_before(Time time);

  const std::vector<Loss>& all() const { return losses_; }
  bool empty() const { return losses_.empty() && receipts_.empty(); }
  bool has_any(Direction direction) const;
  // The part of a report's period in which its deliveries were made: before the flow went dark, or
  // after it came back.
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
  std::vector<Interval> dark_spells_;  // from the first probe of each to its last
  Time dark_at_;
  uint32_t dark_sequence_ = 0;
};

}  // namespace fabricscope::analyzer
