#include "analyzer/detect/loss_breakdown.h"

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr uint32_t kLargestSize = ~0U;
constexpr size_t kFlowsShown = 3;
// Of a switch's thousands of flows, the worst hit show the pattern as well as all would.
constexpr size_t kMostLegsBrokenDown = 512;
// One kind of packet is spared when it loses this many times less, and chance would do that less
// than once in 20,000.
constexpr double kSparedTimes = 10;
constexpr double kSparedNats = 10;
// No Ethernet MTU is too small for this.
constexpr uint32_t kAlwaysFitsBytes = 1472;
constexpr double kNearlyAll = 0.9;

bool is_spared(const Tally& spared, const Tally& hit) {
  const double expected = spared.sent * hit.ratio();
  return hit.lost >= 5 && spared.lost * kSparedTimes < expected &&
         expected - spared.lost * std::log(kSparedTimes) > kSparedNats;
}

}  // namespace

LossBreakdown::LossBreakdown(const Evidence& evidence, const LocatedFault& fault)
    : evidence_(evidence), fault_(fault) {
  const FlowTable& flows = evidence.flows();
  size_t taken = 0;
  // A report that spans the start holds deliveries from before it, and they would hide total loss.
  const Interval later{fault.counted.from + 1s, fault.seen.to};
  for (const Dossier::Witness& it : fault.witnesses) {
    if (it.share < 1 && it.counts.lost == 0) continue;
    const ProbedFlow& flow = flows.flow(it.leg);
    Class& of_class =
        by_class_[flow.traffic_class.value_or(evidence.nic(flow.src()).traffic_class)];
    of_class.tally += it.counts;
    ++of_class.legs;
    if (++taken > kMostLegsBrokenDown) continue;
    const std::vector<uint32_t>& sizes = flows.sizes(slot_of(it.leg));
    for (uint32_t size_class = 0; size_class < sizes.size(); ++size_class) {
      const bool largest = sizes[size_class] == 0;
      by_size_[largest ? kLargestSize : sizes[size_class]] +=
          flows.tally(it.leg, fault.counted, size_class);
      if (largest) largest_later_ += flows.tally(it.leg, later, size_class);
    }
    largest_bytes_ = std::max(largest_bytes_, std::min(evidence.nic(flow.src()).max_payload_bytes,
                                                       evidence.nic(flow.dst()).max_payload_bytes));
  }
}

// The largest size that is spared, if all below it are too.
std::optional<LossShape> LossBreakdown::shape_by_size() const {
  std::optional<LossShape> shape;
  for (auto limit = by_size_.begin(); limit != by_size_.end(); ++limit) {
    Tally above;
    for (auto it = std::next(limit); it != by_size_.end(); ++it) above += it->second;
    if (!is_spared(limit->second, above)) break;
    shape = {.kind = LossShape::kLarge, .value = limit->first, .ratio = above.ratio()};
    if (std::next(limit)->first == kLargestSize && largest_later_.ratio() >= kNearlyAll &&
        largest_bytes_ > kAlwaysFitsBytes) {
      shape->kind = LossShape::kOverMtu;
      shape->value = largest_bytes_;
    }
  }
  return shape;
}

std::optional<LossShape> LossBreakdown::shape_by_class() const {
  for (const auto& [value, hit] : by_class_) {
    Class others;
    for (const auto& [other_value, other] : by_class_) {
      if (other_value == value) continue;
      others.tally += other.tally;
      others.legs += other.legs;
    }
    // Only if it is all of that class's flows: otherwise a few flows happen to share a class.
    const LossShape flows = shape_of(fault_);
    const bool most_of_class = flows.kind == LossShape::kAny || 2 * size_t{flows.value} > hit.legs;
    if (others.legs > 1 && most_of_class && is_spared(others.tally, hit.tally)) {
      return LossShape{.kind = LossShape::kClass, .value = value, .ratio = hit.tally.ratio()};
    }
  }
  return std::nullopt;
}

LossShape LossBreakdown::shape() const {
  return shape_by_class().value_or(shape_by_size().value_or(shape_of(fault_)));
}

void LossBreakdown::add_evidence(Finding& finding) const {
  double sent_so_far = 0;
  for (auto [bytes, tally] : by_size_) {
    // Rounding the running total makes the sizes add up.
    const double before = std::round(sent_so_far);
    sent_so_far += tally.sent;
    tally.sent = std::round(sent_so_far) - before;
    const std::string size = bytes == kLargestSize ? "the MTU" : count_of(bytes, "byte");
    finding.add_evidence("size", fmt::format("At {}: {}.", size, lost_of(tally)), tally);
  }
  for (const auto& [value, it] : by_class_) {
    if (by_class_.size() == 1) break;
    finding.add_evidence("class", fmt::format("In traffic class {}: {}.", value, lost_of(it.tally)),
                         it.tally);
  }
  const FlowTable& flows = evidence_.flows();
  for (const Dossier::Witness& it :
       std::span(fault_.witnesses).first(std::min(kFlowsShown, fault_.lossy().size()))) {
    const uint16_t source_port = flows.state(it.leg).source_port;
    finding.add_evidence(
        "flow",
        fmt::format("From {} to {}{}: {}.", evidence_.topology().port_name(flows.sender(it.leg)),
                    evidence_.topology().port_name(flows.receiver(it.leg)),
                    source_port == 0 ? "" : fmt::format(", source port {}", source_port),
                    lost_of(it.counts)),
        it.counts);
  }
}

}  // namespace fabricscope::analyzer
