#include "tests/sim/exchange.h"

#include <algorithm>

namespace fabricscope::sim {
namespace {

constexpr uint32_t kBitmap = 64;
constexpr size_t kDarkAfter = 4;

}  // namespace

Exchange::Exchange(Duration timeout, uint32_t answered, uint32_t vouch, Time heard_at)
    : timeout_(timeout),
      answered_(answered),
      highest_(answered),
      received_(answered >= kBitmap ? ~uint64_t{0} : (uint64_t{1} << answered) - 1) {
  if (answered == 0) return;
  vouch_ = vouch;
  heard_at_ = heard_at;
}

Exchange::Probe Exchange::start(uint32_t sequence, Time at) {
  if (!silent_since_) silent_since_ = at;
  return {sequence, at, sequence - answered_ > kBitmap / 2 || at - *silent_since_ >= timeout_};
}

void Exchange::hear(const Probe& probe, Time at) {
  heard_at_ = at;
  if (probe.sequence <= highest_) return;
  const uint32_t advance = probe.sequence - highest_;
  received_ = (advance < kBitmap ? received_ << advance : 0) | 1;
  highest_ = probe.sequence;
}

void Exchange::write_receipt(wire::Receipt& receipt) {
  for (uint32_t distance = std::min(kBitmap, highest_ - receipted_); distance-- > 0;) {
    if ((received_ >> distance & 1) != 0) receipt.add_sequences(highest_ - distance);
  }
  receipted_ = highest_;
}

// Undoes whatever was made of a probe whose answer is late. False if it has been excused.
bool Exchange::take_back(const Probe& probe) {
  const auto same = [&](const auto& it) { return it.probe.sequence == probe.sequence; };
  if (std::erase_if(awaited_, same) > 0) return true;
  if (std::erase(declared_lost_, probe.sequence) == 0) return false;
  if (std::erase_if(results.lost, same) == 0) results.retracted.push_back(probe.sequence);
  return true;
}

bool Exchange::answer(const Probe& probe, Time at, uint32_t vouch) {
  const bool counts = at == probe.at || take_back(probe);
  if (counts && at - probe.at > timeout_) ++results.late;
  // The first answer after a probe is the best witness that it will get.
  for (size_t position = awaited_.size(); position-- > 0;) {
    Awaited& it = awaited_[position];
    if (it.testimony != Testimony::kNone) break;
    if (it.probe.sequence > probe.sequence) continue;
    const uint32_t distance = highest_ - it.probe.sequence;
    if (it.vouch != vouch || distance >= kBitmap) {
      it.testimony = Testimony::kDoubtful;
    } else {
      it.testimony = (received_ >> distance & 1) != 0 ? Testimony::kArrived : Testimony::kMissed;
    }
  }
  answered_ = std::max(answered_, probe.sequence);
  silent_since_.reset();
  vouch_ = vouch;
  dark_ = false;
  return counts;
}

bool Exchange::is_dark(Time now, size_t first) {
  dark_ = dark_ || (first + kDarkAfter <= awaited_.size() &&
                    now - awaited_[first + kDarkAfter - 1].probe.at >= timeout_ &&
                    now - awaited_[first].probe.at >= 2 * timeout_);
  return dark_;
}

bool Exchange::settle(Time now, Time listening_since) {
  const size_t lost_before = results.lost.size();
  size_t settled = 0;
  for (; settled < awaited_.size(); ++settled) {
    const Awaited& it = awaited_[settled];
    if (now - it.probe.at < timeout_) break;
    auto fate = wire::LostProbe::FATE_UNANSWERED;
    if (it.testimony == Testimony::kMissed) {
      fate = wire::LostProbe::FATE_PROBE_LOST;
    } else if (it.testimony == Testimony::kDoubtful || it.probe.at < listening_since) {
      ++results.excused;
      continue;
    } else if (it.testimony == Testimony::kArrived) {
      fate = wire::LostProbe::FATE_ANSWER_LOST;
    } else if (!is_dark(now, settled)) {
      break;
    }
    results.lost.push_back({it.probe, fate});
    if (!queued.empty()) declared_lost_.push_back(it.probe.sequence);
    forward_loss |= fate != wire::LostProbe::FATE_ANSWER_LOST;
    reverse_loss |= fate != wire::LostProbe::FATE_PROBE_LOST;
  }
  awaited_.erase(awaited_.begin(), awaited_.begin() + static_cast<std::ptrdiff_t>(settled));
  if (queued.empty()) declared_lost_.clear();
  return results.lost.size() > lost_before;
}

void Exchange::retarget() {
  const auto unwitnessed = [](const Awaited& it) { return it.testimony == Testimony::kNone; };
  const auto unanswered = [](const Lost& it) {
    return it.fate == wire::LostProbe::FATE_UNANSWERED;
  };
  results.excused += static_cast<uint32_t>(std::erase_if(awaited_, unwitnessed) +
                                           std::erase_if(results.lost, unanswered));
  queued.clear();
  dark_ = false;
  received_ = 0;
  heard_at_.reset();
}

}  // namespace fabricscope::sim
