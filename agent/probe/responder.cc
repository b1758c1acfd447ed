#include "agent/probe/responder.h"

#include <limits>

namespace fabricscope::agent {
namespace {

// Until then a recorded probe of a finished flow is known for a replay. Afterwards it is answered
// once more, to its true sender, who drops the answer.
constexpr Duration kForgetAfter = 10min;

}  // namespace

bool Responder::Heard::admit(uint32_t sequence) {
  if (sequence > highest) {
    const uint32_t advance = sequence - highest;
    received = advance < kBitmapSpan ? received << advance : 0;
    receipted = advance < kBitmapSpan ? receipted << advance : 0;
    highest = sequence;
  }
  const uint32_t distance = highest - sequence;
  if (distance >= kBitmapSpan || (received >> distance & 1) != 0) return false;
  received |= uint64_t{1} << distance;
  return true;
}

void Responder::Heard::write_receipt() {
  for (uint32_t distance = kBitmapSpan; distance-- > 0;) {
    if (((received & ~receipted) >> distance & 1) != 0) receipt.push_back(highest - distance);
  }
  receipted = received;
}

std::optional<Packet> Responder::on_probe(Time now, const Packet& probe, Stamp stamp, bool pinned) {
  Heard& flow = flows_[probe.flow];
  if (probe.sender.epoch < flow.prober_epoch) return std::nullopt;
  if (probe.sender.epoch > flow.prober_epoch) {
    flow = {.prober_epoch = probe.sender.epoch, .vouch = ++last_vouch_};
  }
  if (!flow.admit(probe.sequence)) return std::nullopt;
  flow.at = now;
  flow.unpinned = !pinned;
  if (probe.unheard) {
    flow.write_receipt();
    has_receipts_ = true;
  }
  const Packet answer{
      .kind = PacketKind::kAnswer,
      .size = probe.size,
      .flow = probe.flow,
      .sequence = probe.sequence,
      .probe_epoch = probe.sender.epoch,
      .vouch = flow.vouch,
      .received = flow.received >> (flow.highest - probe.sequence),
      .turnaround_sequence = flow.turnaround_ns ? flow.answering : 0,
      .turnaround_ns = flow.turnaround_ns.value_or(0),
      .unpinned = !pinned,
      .scout = probe.scout,
  };
  flow.answering = probe.sequence;
  flow.arrived_ns = stamp.wire_ns;
  flow.turnaround_ns.reset();
  return answer;
}

void Responder::on_sent(FlowId id, uint32_t sequence, Stamp stamp) {
  const auto found = flows_.find(id);
  if (found == flows_.end() || found->second.answering != sequence) return;
  const int64_t turnaround_ns = stamp.wire_ns - found->second.arrived_ns;
  if (turnaround_ns >= 0 && turnaround_ns <= std::numeric_limits<uint32_t>::max()) {
    found->second.turnaround_ns = static_cast<uint32_t>(turnaround_ns);
  }
}

void Responder::on_not_sent(FlowId id) {
  const auto found = flows_.find(id);
  if (found == flows_.end()) return;
  found->second.vouch = ++last_vouch_;
  found->second.failed = found->second.answering;
}

void Responder::on_overrun() {
  for (auto& [id, flow] : flows_) flow.vouch = ++last_vouch_;
}

std::optional<Time> Responder::last_heard(FlowId id) const {
  const auto found = flows_.find(id);
  return found == flows_.end() ? std::nullopt : std::optional(found->second.at);
}

void Responder::report(Time now, wire::Report& report) {
  for (auto& [id, flow] : flows_) {
    if (flow.receipt.empty()) continue;
    wire::Receipt& receipt = *report.add_receipts();
    receipt.set_flow(number(id));
    receipt.set_prober_epoch(flow.prober_epoch);
    receipt.mutable_sequences()->Add(flow.receipt.begin(), flow.receipt.end());
    receipt.set_answers_failed(flow.failed >= flow.receipt.front());
    receipt.set_unpinned(flow.unpinned);
    flow.receipt.clear();
  }
  has_receipts_ = false;
  boost::unordered::erase_if(
      flows_, [&](const auto& entry) { return now - entry.second.at > kForgetAfter; });
}

}  // namespace fabricscope::agent
