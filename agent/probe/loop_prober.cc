#include "agent/probe/loop_prober.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/fabric/loops.h"

namespace fabricscope::agent {

std::optional<std::string> loops_problem(const wire::Plan& plan) {
  constexpr int kMostLoops = 4096;
  const auto is_address = [](const std::string& it) { return it.size() == sizeof(IpAddress); };
  for (const wire::Plan::Loops& it : plan.loops()) {
    if (it.port() >= static_cast<uint32_t>(plan.ports_size())) return "its loops are of no port";
    if (it.paths_size() != it.uplinks_size() + 1 || it.paths_size() > kMostLoops ||
        !is_address(it.home()) || !std::ranges::all_of(it.paths(), is_address))
      return "its loops do not each have a path";
    if (Duration(it.interval_us()) < kShortestLoopInterval) return "its loops are too fast";
  }
  return std::nullopt;
}

LoopProber::LoopProber(Time now, Result<std::unique_ptr<LoopSocket>> socket, uint64_t epoch,
                       const wire::Plan& plan, const wire::Plan::Loops& loops)
    : epoch_(epoch), codec_(plan.key()), next_round_(now) {
  if (socket) {
    socket_ = std::move(*socket);
  } else {
    problem_ = printable(socket.error().message);
  }
  apply(plan, loops);
}

// What is out is not waited for, since the loops' places may have changed.
void LoopProber::apply(const wire::Plan& plan, const wire::Plan::Loops& loops) {
  codec_.set_keys(plan);
  home_ = IpAddress::from_bytes(loops.home()).value_or(IpAddress());
  names_.set_topology_version(plan.topology_version());
  names_.set_nic(loops.nic());
  *names_.mutable_uplinks() = loops.uplinks();
  sizes_.assign(plan.sizes().begin(), plan.sizes().end());
  interval_ = Duration(loops.interval_us());
  const std::vector<Loop> before = std::exchange(loops_, {});
  for (const std::string& bytes : loops.paths()) {
    Loop& loop = loops_.emplace_back(Loop{IpAddress::from_bytes(bytes).value_or(IpAddress())});
    if (const auto kept = std::ranges::find(before, loop.path, &Loop::path); kept != before.end())
      loop.streak = kept->streak;
  }
}

void LoopProber::run(Time now) {
  if (now < next_wakeup()) return;
  take_returns();
  send_round();
  // After a stall the probes still get most of an interval.
  next_round_ = now - next_round_ < interval_ / 2 ? next_round_ + interval_ : now + interval_;
}

void LoopProber::take_returns() {
  returned_.clear();
  const bool heard_all = socket_->receive(returned_);
  if (!heard_all) problem_ = "its receive queue overflows; raise net.core.rmem_max";
  for (const LoopSocket::Returned& it : returned_) {
    const auto packet = codec_.decode(it.start, it.size, home_);
    if (!packet || packet->sender.epoch != epoch_ || packet->sequence != round_ ||
        number(packet->flow) >= loops_.size())
      continue;
    // One that routing has taken round a dead cable says nothing good of it.
    if (it.routers > (number(packet->flow) == 0 ? 1 : 3)) continue;
    Loop& loop = loops_[number(packet->flow)];
    if (!std::exchange(loop.is_out, false)) continue;
    ++loop.delivered;
    loop.streak = 0;
  }
  for (Loop& loop : loops_) {
    if (!std::exchange(loop.is_out, false) || !heard_all) continue;
    ++loop.lost;
    ++loop.streak;
    // One that stays dead is no news, or a dead spine would have every host report each second.
    is_urgent_ |= loop.streak == kLoopStreakToTell || loop.streak == kLoopStreakAlone ||
                  (loop.lost == kLoopStreakToTell && loop.streak < loop.lost);
  }
}

void LoopProber::send_round() {
  ++round_;
  const uint32_t most = socket_->max_payload_bytes();
  const uint32_t asked = sizes_[round_ % sizes_.size()];
  Packet packet{.size = static_cast<uint16_t>(
                    std::max<uint32_t>(asked == 0 ? most : std::min(asked, most), kHeaderBytes)),
                .sequence = round_,
                .sender = {.epoch = epoch_}};
  for (size_t at = 0; at < loops_.size(); ++at) {
    packet.flow = FlowId{at};
    const std::string refusal =
        socket_->send(loops_[at].path, codec_.encode(packet, home_), packet.size);
    loops_[at].is_out = refusal.empty();
    if (!refusal.empty())
      problem_ = printable(fmt::format("cannot send to {}: {}", loops_[at].path.text(), refusal));
  }
}

void LoopProber::report(wire::LoopReport& report) {
  report = names_;
  report.set_problem(socket_ ? std::exchange(problem_, "") : problem_);
  const bool has_loss = std::ranges::any_of(loops_, [](const Loop& it) { return it.lost > 0; });
  for (Loop& loop : loops_) {
    report.add_delivered(std::exchange(loop.delivered, 0));
    if (!has_loss) continue;
    report.add_lost(std::exchange(loop.lost, 0));
    report.add_streaks(loop.streak);
  }
  is_urgent_ = false;
}

}  // namespace fabricscope::agent
