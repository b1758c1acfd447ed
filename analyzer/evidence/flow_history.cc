#include "analyzer/evidence/flow_history.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fabricscope::analyzer {
namespace {

// How far two agents' corrected clocks may still disagree.
constexpr Duration kClockSlack = 500ms;

uint32_t whole(double count) { return static_cast<uint32_t>(std::min(std::round(count), 4e9)); }

double share_within(const Interval& period, const Interval& interval) {
  if (period.length() <= Duration()) return interval.contains(period.from) ? 1 : 0;
  const Duration overlap = std::min(period.to, interval.to) - std::max(period.from, interval.from);
  return std::max(0.0, to_seconds(overlap) / to_seconds(period.length()));
}

}  // namespace

uint32_t Tally::whole_sent() const { return whole(sent); }
uint32_t Tally::whole_lost() const { return whole(lost); }

Tally& Tally::operator+=(const Tally& other) {
  sent += other.sent;
  lost += other.lost;
  return *this;
}

const PathSet& FlowHistory::paths(Direction direction, const Routes& routes) const {
  const Leg& leg = flow_.leg(direction);

  std::optional<PathSet>& any_path = legs_[index(direction)].any_path;
  if (!any_path)
    any_path = leg.traced.empty() ? routes.paths(leg.from, leg.to) : routes.expand(leg.traced);
  return *any_path;
}

void FlowHistory::set_path(Time now, const wire::PathRecord& path, const Topology& topology,
                           const Routes& routes) {
  const Direction direction = direction_of(path.reverse());
  LegState& state = legs_[index(direction)];
  if (state.unpinned) return;
  const Path before = flow_.leg(direction).traced;
  flow_.apply(path, topology, routes);
  state.any_path.reset();
  // A trace that only narrows the set is news of the same path. After a real change there is no
  // telling which of the two paths the earlier probes took.
  if (routes.turn(flow_.leg(direction).traced, before)) state.path_since = now;
}

void FlowHistory::unpin(Direction direction) {
  legs_[index(direction)].unpinned = true;
  legs_[index(direction)].any_path.reset();
  Leg& leg = flow_.leg(direction);
  leg = {leg.from, leg.to};
}

void FlowHistory::add(const Loss& loss) {
  losses_.push_back(loss);
  if (loss.direction) return;
  // The flow went dark here, so what its report delivered was delivered before.
  for (Delivery& delivery : deliveries_) {
    if (delivery.period.contains(loss.sent_at)) delivery.period.to = loss.sent_at;
  }
}

void FlowHistory::retract(uint64_t prober_epoch, uint32_t sequence) {
  std::erase_if(losses_, [&](const Loss& loss) {
    return loss.prober_epoch == prober_epoch && loss.sequence == sequence;
  });
}

void FlowHistory::add_receipt(Time now, const wire::Receipt& receipt) {
  receipts_.push_back({now,
                       receipt.prober_epoch(),
                       {receipt.sequences().begin(), receipt.sequences().end()},
                       receipt.answers_failed()});
  if (receipt.unpinned()) unpin(Direction::kReverse);
}

const FlowHistory::Receipt* FlowHistory::receipt_for(const Loss& loss) const {
  for (const Receipt& receipt : receipts_) {
    if (receipt.prober_epoch == loss.prober_epoch &&
        std::count(receipt.sequences.begin(), receipt.sequences.end(), loss.sequence) > 0) {
      return &receipt;
    }
  }
  return nullptr;
}

// By the time that a probe is reported unanswered, its flow's probes are asking for receipts. So a
// responder that listened from before it until after that report has either listed it or missed it.
void FlowHistory::judge_unanswered(const std::deque<Listening>& responder) {
  for (Loss& loss : losses_) {
    const auto vouches = [&](const Listening& listening) {
      return listening.fingerprint == loss.target &&
             listening.interval.from + kClockSlack <= loss.sent_at &&
             listening.interval.to >= loss.reported_at + kClockSlack;
    };
    if (loss.direction || std::none_of(responder.begin(), responder.end(), vouches)) continue;
    const Receipt* receipt = receipt_for(loss);
    if (receipt == nullptr) {
      loss.direction = Direction::kForward;
    } else if (!receipt->answers_failed) {
      loss.direction = Direction::kReverse;
    }
  }
}

bool FlowHistory::has_unanswered() const {
  return std::any_of(losses_.begin(), losses_.end(), [](const Loss& it) { return !it.direction; });
}

void FlowHistory::forget_before(Time time) {
  while (!deliveries_.empty() && deliveries_.front().period.to < time) deliveries_.pop_front();
  while (!losses_.empty() && losses_.front().sent_at < time) losses_.pop_front();
  while (!receipts_.empty() && receipts_.front().at < time) receipts_.pop_front();
}

double FlowHistory::delivered(Interval interval, std::optional<uint32_t> size_class) const {
  double total = 0;
  for (const Delivery& delivery : deliveries_) {
    const auto& counts = delivery.by_size;
    total +=
        share_within(delivery.period, interval) *
        (size_class ? counts[*size_class] : std::accumulate(counts.begin(), counts.end(), 0.0));
  }
  return total;
}

Tally FlowHistory::tally(Direction direction, Interval interval,
                         std::optional<uint32_t> size_class) const {
  interval.from = std::max(interval.from, legs_[index(direction)].path_since);
  Tally tally{delivered(interval, size_class), 0};
  for (const Loss& loss : losses_) {
    if (!loss.direction || !interval.contains(loss.sent_at)) continue;
    if (size_class && loss.size_class != *size_class) continue;
    // A lost answer proves that its probe arrived; a lost probe had no answer to lose.
    if (loss.direction == direction) ++tally.lost;
    if (loss.direction == direction || direction == Direction::kForward) ++tally.sent;
  }
  return tally;
}

std::vector<Time> FlowHistory::loss_times(Direction direction, Interval interval) const {
  interval.from = std::max(interval.from, legs_[index(direction)].path_since);
  std::vector<Time> times;
  for (const Loss& loss : losses_) {
    if (loss.direction == direction && interval.contains(loss.sent_at))
      times.push_back(loss.sent_at);
  }
  return times;
}

}  // namespace fabricscope::analyzer
