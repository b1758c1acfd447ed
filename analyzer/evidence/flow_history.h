#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "common/fabric/flow.h"

namespace fabricscope::analyzer {

// Includes both ends.
struct Interval {
  Time from;
  Time to;

  bool contains(Time time) const { return time >= from && time <= to; }
  Duration length() const { return to - from; }
  bool operator==(const Interval&) const = default;
};

// Counts are fractional: an interval that cuts through a report takes its share of the deliveries.
struct Tally {
  double sent = 0;
  double lost = 0;

  double ratio() const { return sent > 0 ? lost / sent : 0; }
  uint32_t whole_sent() const;
  uint32_t whole_lost() const;
  Tally& operator+=(const Tally& other);
};

// When a NIC vouches that it was listening, and as which endpoint.
struct Listening {
  Interval interval;
  uint32_t fingerprint = 0;
};

// What has recently become of one flow's probes.
class FlowHistory {
 public:
  struct Delivery {
    Interval period;
    std::vector<uint32_t> by_size;
    uint32_t network_rtt_ns = 0;  // 0 for no sample
    uint32_t host_delay_ns = 0;
    uint32_t excused = 0;
  };

  struct Loss {
    Time sent_at;
    uint32_t sequence = 0;
    uint32_t size_class = 0;
    // Nothing until the responder has vouched, which it may never do.
    std::optional<Direction> direction;
    uint64_t prober_epoch = 0;
    uint32_t target = 0;
    Time reported_at;
  };

  FlowHistory(Flow flow, std::vector<uint32_t> sizes)
      : flow_(std::move(flow)), sizes_(std::move(sizes)) {}

  const Flow& flow() const { return flow_; }
  const std::vector<uint32_t>& sizes() const { return sizes_; }
  // The traced path, or else every shortest one.
  const PathSet& paths(Direction direction, const Routes& routes) const;

  void set_path(Time now, const wire::PathRecord& path, const Topology& topology,
                const Routes& routes);
  // The leg is not using its planned source port, so no trace of that port applies.
  void unpin(Direction direction);
  void add(Delivery delivery) { deliveries_.push_back(std::move(delivery)); }
  void add(const Loss& loss);
  void retract(uint64_t prober_epoch, uint32_t sequence);
  void add_receipt(Time now, const wire::Receipt& receipt);
  // Gives a direction to the unanswered probes that the responder now vouches for.
  void judge_unanswered(const std::deque<Listening>& responder);
  bool has_unanswered() const;
  void forget_before(Time time);

  // Only what happened on the leg's present path counts.
  Tally tally(Direction direction, Interval interval,
              std::optional<uint32_t> size_class = {}) const;
  std::vector<Time> loss_times(Direction direction, Interval interval) const;
  // Whole probes, whatever their path.
  double delivered(Interval interval, std::optional<uint32_t> size_class = {}) const;

  const std::deque<Delivery>& deliveries() const { return deliveries_; }
  const std::deque<Loss>& losses() const { return losses_; }

  // When it left its agent's plan.
  std::optional<Time> retired_at;

 private:
  struct Receipt {
    Time at;
    uint64_t prober_epoch;
    std::vector<uint32_t> sequences;
    bool answers_failed;
  };
  struct LegState {
    Time path_since;
    bool unpinned = false;
    mutable std::optional<PathSet> any_path;
  };

  const Receipt* receipt_for(const Loss& loss) const;

  Flow flow_;
  std::vector<uint32_t> sizes_;
  std::array<LegState, 2> legs_;
  std::deque<Delivery> deliveries_;
  std::deque<Loss> losses_;
  std::deque<Receipt> receipts_;
};

}  // namespace fabricscope::analyzer
