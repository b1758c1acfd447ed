#include "agent/probe/flow_prober.h"

#include <algorithm>
#include <limits>

namespace fabricscope::agent {
namespace {

// An answer may come this many timeouts late and still count, however fast the flow is probed.
constexpr int kTimeoutsRemembered = 4;

// 0 stands for "no sample" in a report.
uint32_t to_sample(int64_t nanoseconds) {
  return static_cast<uint32_t>(
      std::clamp<int64_t>(nanoseconds, 1, std::numeric_limits<uint32_t>::max()));
}

}  // namespace

FlowProber::FlowProber(Duration timeout, uint32_t size_classes)
    : timeout_(timeout), size_classes_(size_classes) {
  results_.delivered.resize(size_classes_);
}

FlowProber::Sent* FlowProber::find(uint32_t sequence) {
  if (sequence < first_sequence_ || sequence >= next_sequence()) return nullptr;
  return &recent_[sequence - first_sequence_];
}

FlowProber::Probe FlowProber::start_probe(Time now) {
  const uint32_t sequence = next_sequence();
  // The responder must hear of the silence while its bitmap still reaches back to the start.
  const Sent* first_unanswered = find(newest_answered_ + 1);
  const bool unheard = sequence - newest_answered_ > kBitmapSpan / 2 ||
                       (first_unanswered != nullptr && now - first_unanswered->at >= timeout_);
  if (!recent_.empty() && recent_.back().at == now) recent_.back().last_of_batch = false;
  recent_.push_back({.at = now, .vouch = vouch_});
  return {sequence, sequence % size_classes_, unheard, std::exchange(reverse_loss_, false)};
}

void FlowProber::on_sent(uint32_t sequence, Stamp stamp) {
  if (Sent* probe = find(sequence)) probe->left = stamp;
}

void FlowProber::on_not_sent(uint32_t sequence) {
  Sent* probe = find(sequence);
  if (probe != nullptr && probe->state == State::kPending) excuse(*probe);
}

bool FlowProber::on_answer(Time now, const Packet& answer, Stamp stamp) {
  Sent* probe = find(answer.sequence);
  if (probe == nullptr || probe->state == State::kDelivered) return false;
  if (probe->state == State::kReportedLost) {
    const auto same = [&](const FlowResults::Lost& lost) {
      return lost.sequence == answer.sequence;
    };
    if (std::erase_if(results_.lost, same) == 0) results_.retracted.push_back(answer.sequence);
  }
  if (probe->state != State::kExcused) {
    ++results_.delivered[answer.sequence % size_classes_];
    if (now - probe->at > timeout_) ++results_.late;
  }
  probe->state = State::kDelivered;
  probe->answered = stamp;
  // The stamps' clock has been set forward in between.
  if (probe->left &&
      std::chrono::nanoseconds(stamp.host_ns - probe->left->host_ns) > now - probe->at + timeout_) {
    probe->left.reset();
  }
  results_.reverse_unpinned |= answer.unpinned;
  hear_testimony(answer);
  measure_round_trip(answer);
  if (answer.sequence > newest_answered_) {
    newest_answered_ = answer.sequence;
    vouch_ = answer.vouch;
    dark_ = false;
  }
  return true;
}

// The same vouch before a probe left and after it was due means that nothing went wrong on the
// responder in between, so its bitmap is the truth about that probe.
void FlowProber::hear_testimony(const Packet& answer) {
  // Earlier answers have said all that this one could about the probes before these.
  const uint32_t first =
      std::min(newest_answered_, answer.sequence - std::min(answer.sequence, kBitmapSpan));
  for (uint32_t sequence = std::max(first, oldest_pending_); sequence < answer.sequence;
       ++sequence) {
    Sent& probe = *find(sequence);
    const uint32_t distance = answer.sequence - sequence;
    Testimony testimony = Testimony::kDoubtful;
    if (probe.vouch == answer.vouch && distance < kBitmapSpan) {
      testimony = (answer.received >> distance & 1) != 0 ? Testimony::kArrived : Testimony::kMissed;
    }
    probe.testimony = std::max(probe.testimony, testimony);
  }
}

// Each end measures an interval on its own clock, so the clocks need not agree.
void FlowProber::measure_round_trip(const Packet& answer) {
  const Sent* earlier = find(answer.turnaround_sequence);
  if (earlier == nullptr || earlier->state != State::kDelivered || !earlier->left) return;
  // Of probes that leave one socket together, the kernel's stamp is matched to the last only.
  if (!earlier->last_of_batch) return;
  const int64_t network_ns =
      earlier->answered.wire_ns - earlier->left->wire_ns - answer.turnaround_ns;
  // A stepped or wrapped clock.
  if (network_ns <= 0) return;
  results_.network_rtt_ns.push_back(to_sample(network_ns));
  results_.host_delay_ns.push_back(
      to_sample(earlier->answered.host_ns - earlier->left->host_ns - network_ns));
}

bool FlowProber::is_dark(Time now) {
  if (dark_) return true;
  const uint32_t first = std::max(newest_answered_ + 1, oldest_pending_);
  const Sent* last = find(first + kDarkAfterProbes - 1);
  dark_ = last != nullptr && now - last->at >= timeout_ && now - find(first)->at >= 2 * timeout_;
  return dark_;
}

void FlowProber::settle(Time now, Time listening_since) {
  for (; oldest_pending_ < next_sequence(); ++oldest_pending_) {
    Sent& probe = *find(oldest_pending_);
    if (probe.state != State::kPending) continue;
    if (now - probe.at < timeout_) break;
    if (probe.testimony == Testimony::kMissed) {
      report_lost(probe, oldest_pending_, wire::LostProbe::FATE_PROBE_LOST);
    } else if (probe.testimony == Testimony::kDoubtful || probe.at < listening_since) {
      excuse(probe);
    } else if (probe.testimony == Testimony::kArrived) {
      report_lost(probe, oldest_pending_, wire::LostProbe::FATE_ANSWER_LOST);
    } else if (is_dark(now)) {
      report_lost(probe, oldest_pending_, wire::LostProbe::FATE_UNANSWERED);
    } else {
      break;
    }
  }
  while (recent_.size() > kBitmapSpan && first_sequence_ < oldest_pending_ &&
         now - recent_.front().at > kTimeoutsRemembered * timeout_) {
    recent_.pop_front();
    ++first_sequence_;
  }
}

void FlowProber::on_retarget() {
  for (Sent& probe : recent_) {
    if (probe.state == State::kPending && probe.testimony == Testimony::kNone) excuse(probe);
  }
  results_.excused += static_cast<uint32_t>(std::erase_if(results_.lost, [](const auto& lost) {
    return lost.fate == wire::LostProbe::FATE_UNANSWERED;
  }));
  dark_ = false;
}

bool FlowProber::on_refusal(uint32_t sequence) {
  if (find(sequence) == nullptr || sequence <= newest_answered_) return false;
  on_retarget();
  newest_answered_ = sequence;
  vouch_.reset();
  return true;
}

Time FlowProber::next_timeout() const {
  if (oldest_pending_ == next_sequence()) return Time::max();
  return recent_[oldest_pending_ - first_sequence_].at + timeout_;
}

void FlowProber::excuse(Sent& probe) {
  probe.state = State::kExcused;
  ++results_.excused;
}

void FlowProber::report_lost(Sent& probe, uint32_t sequence, wire::LostProbe::Fate fate) {
  probe.state = State::kReportedLost;
  results_.lost.push_back({sequence, fate, sequence % size_classes_, probe.at});
  forward_loss_ |= fate != wire::LostProbe::FATE_ANSWER_LOST;
  reverse_loss_ |= fate != wire::LostProbe::FATE_PROBE_LOST;
}

FlowResults FlowProber::take_results() {
  return std::exchange(results_, {.delivered = std::vector<uint32_t>(size_classes_)});
}

}  // namespace fabricscope::agent
