#include "analyzer/evidence/flow_losses.h"

#include <algorithm>

#include <boost/range/adaptor/reversed.hpp>

namespace fabricscope::analyzer {
namespace {

// How far two agents' corrected clocks may still disagree.
constexpr Duration kClockSlack = 500ms;

}  // namespace

void FlowLosses::add(const Loss& loss) {
  losses_.push_back(loss);
  const bool goes_on = !dark_spells_.empty() && loss.sequence == dark_sequence_ + 1;
  // The first answer after a spell gives the last of its probes their direction.
  if (loss.direction && !goes_on) return;
  if (!goes_on) dark_spells_.push_back({loss.sent_at, loss.sent_at});
  dark_spells_.back().to = loss.sent_at;
  dark_sequence_ = loss.sequence;
  if (!loss.direction) dark_at_ = loss.sent_at;
}

Interval FlowLosses::lit_part(Interval period) const {
  for (const Interval& spell : dark_spells_) {
    if (period.contains(spell.from)) {
      period.to = spell.from;
    } else if (period.contains(spell.to)) {
      period.from = spell.to;
    }
  }
  return period;
}

void FlowLosses::retract(uint64_t prober_epoch, uint32_t sequence) {
  std::erase_if(losses_, [&](const Loss& loss) {
    return loss.prober_epoch == prober_epoch && loss.sequence == sequence;
  });
}

void FlowLosses::add_receipt(Time now, const wire::Receipt& receipt) {
  receipts_.push_back({now,
                       receipt.prober_epoch(),
                       {receipt.sequences().begin(), receipt.sequences().end()},
                       receipt.answers_failed()});
}

const FlowLosses::Receipt* FlowLosses::receipt_for(const Loss& loss) const {
  for (const Receipt& receipt : boost::adaptors::reverse(receipts_)) {
    if (receipt.prober_epoch == loss.prober_epoch &&
        std::count(receipt.sequences.begin(), receipt.sequences.end(), loss.sequence) > 0) {
      return &receipt;
    }
  }
  return nullptr;
}

// By the time that a probe is reported unanswered, its flow's probes are asking for receipts. So a
// responder that listened from before it until after that report has either listed it or missed it.
bool FlowLosses::judge_unanswered(std::span<const Listening> responder, Time heard_until,
                                  std::vector<Loss>& judged) {
  bool some_wait = false;
  for (Loss& loss : losses_) {
    if (loss.direction) continue;
    if (heard_until < loss.reported_at + kClockSlack) {
      some_wait = true;
      continue;
    }
    const auto vouches = [&](const Listening& listening) {
      return listening.fingerprint == loss.target &&
             listening.interval.from + kClockSlack <= loss.sent_at &&
             listening.interval.to >= loss.reported_at + kClockSlack;
    };
    if (std::none_of(responder.begin(), responder.end(), vouches)) continue;
    const Receipt* receipt = receipt_for(loss);
    if (receipt != nullptr && receipt->answers_failed) continue;
    loss.direction = direction_of(receipt != nullptr);
    judged.push_back(loss);
  }
  return some_wait;
}

bool FlowLosses::has_any(Direction direction) const {
  return std::any_of(losses_.begin(), losses_.end(),
                     [&](const Loss& it) { return it.direction == direction; });
}

bool FlowLosses::forget_before(Time time) {
  std::erase_if(receipts_, [&](const Receipt& it) { return it.at < time; });
  if (!losses_.empty() && losses_.front().sent_at >= time) return false;
  std::erase_if(losses_, [&](const Loss& it) { return it.sent_at < time; });
  std::erase_if(dark_spells_, [&](const Interval& it) { return it.to < time; });
  return true;
}

}  // namespace fabricscope::analyzer
