#include "analyzer/rings/ring_plan.h"

#include <algorithm>
#include <cmath>

#include "common/base/text.h"

namespace fabricscope::rings {
namespace {

// A split is trouble to set up, and the model is not this exact.
constexpr double kLeastGainOfASplit = 0.02;
constexpr double kRoundingOfRates = 1e-6;
constexpr int kDigitsOfRates = 4;

class SplitRing {
 public:
  SplitRing(std::span<const RingHost> hosts, size_t parts) : hosts_(hosts), parts_(parts) {
    for (const RingHost& host : hosts) {
      if (!nodes_.contains(host.model)) nodes_[host.model] = host.model->split(parts);
    }
  }

  api::RingSplit rate(double across_rails) const {
    api::RingSplit split;
    size_t narrowest = 0;
    double network = std::numeric_limits<double>::infinity();
    size_t slowest = 0;
    bool slowest_crosses = false;
    for (size_t at = 0; at < length(); ++at) {
      if (node(at).inside < node(narrowest).inside) narrowest = at;
      const Hop hop = hop_from(at);
      split.set_hops_across_rails(split.hops_across_rails() + (hop.crosses() ? 1 : 0));
      if (const double rate = hop.on_rails + across_rails * hop.off_rails; rate < network) {
        network = rate;
        slowest = node(at).network <= node(next(at)).network ? at : next(at);
        slowest_crosses = hop.crosses() && across_rails < 1;
      }
    }
    const double inside = node(narrowest).inside;
    split.set_logical_nodes(static_cast<uint32_t>(parts_));
    split.set_bus_gb_per_s(rounded(std::min(inside, network)));
    if (std::isfinite(inside)) split.set_inside_gb_per_s(rounded(inside));
    split.set_network_gb_per_s(rounded(network));
    const bool is_inside = is_bound_inside(inside, network);
    split.set_bound_by(is_inside ? "inside" : "network");
    split.set_bottleneck(
        is_inside ? fmt::format("the {} of {}", node(narrowest).narrowest, host(narrowest).name)
                  : fmt::format("the {} of {}", slowest_crosses ? "hop across rails" : "NICs",
                                host(slowest).name));
    return split;
  }

  void describe(api::RingPlan& plan) const {
    uint32_t rank = 0;
    for (size_t at = 0; at < length(); ++at) {
      api::RingPlan::LogicalNode& it = *plan.add_order();
      it.set_host(host(at).name);
      it.set_part(static_cast<uint32_t>(at / hosts_.size()));
      it.set_first_rank(rank);
      it.mutable_gpus()->Assign(node(at).gpus.begin(), node(at).gpus.end());
      for (const LogicalNode::NicShare& nic : node(at).nics) it.add_nics(nic.name);
      rank += static_cast<uint32_t>(node(at).gpus.size());
      if (!hop_from(at).crosses()) continue;
      api::RingPlan::Hop& hop = *plan.add_hops_across_rails();
      hop.set_from_rank(rank - 1);
      hop.set_to_rank(next(at) == 0 ? 0 : rank);
      list_off_rail(at, next(at), *hop.mutable_from_nics());
      list_off_rail(next(at), at, *hop.mutable_to_nics());
    }
  }

 private:
  struct Hop {
    double on_rails = 0;
    double off_rails = 0;

    bool crosses() const { return off_rails > kRoundingOfRates; }
  };

  static double rounded(double rate) {
    return rate > 0 ? round_to_digits(rate, kDigitsOfRates) : 0;
  }
  size_t length() const { return parts_ * hosts_.size(); }
  size_t next(size_t at) const { return (at + 1) % length(); }
  const RingHost& host(size_t at) const { return hosts_[at % hosts_.size()]; }
  const LogicalNode& node(size_t at) const { return nodes_.at(host(at).model)[at / hosts_.size()]; }

  // What a NIC of one logical node can exchange with its like in another, without leaving its rail.
  double rate_on_rail(size_t at, const LogicalNode::NicShare& nic, size_t other) const {
    const auto like = std::ranges::find(node(other).nics, nic.slot, &LogicalNode::NicShare::slot);
    if (like == node(other).nics.end()) return 0;
    const auto ours = host(at).rails.find(nic.name);
    const auto theirs = host(other).rails.find(like->name);
    const bool is_miscabled = ours != host(at).rails.end() && theirs != host(other).rails.end() &&
                              ours->second != theirs->second;
    return is_miscabled ? 0 : std::min(nic.rate, like->rate);
  }

  Hop hop_from(size_t at) const {
    Hop hop;
    for (const LogicalNode::NicShare& nic : node(at).nics)
      hop.on_rails += rate_on_rail(at, nic, next(at));
    hop.off_rails =
        std::max(0.0, std::min(node(at).network, node(next(at)).network) - hop.on_rails);
    return hop;
  }

  void list_off_rail(size_t at, size_t other,
                     google::protobuf::RepeatedPtrField<std::string>& names) const {
    for (const LogicalNode::NicShare& nic : node(at).nics) {
      if (nic.rate - rate_on_rail(at, nic, other) > kRoundingOfRates)
        *names.Add() = host(at).name + ":" + nic.name;
    }
  }

  std::span<const RingHost> hosts_;
  size_t parts_;
  std::map<const NodeModel*, std::vector<LogicalNode>> nodes_;
};

std::string summary_of_rings(const api::RingPlan& plan) {
  const api::RingSplit& unsplit = plan.unsplit();
  const api::RingSplit& planned = plan.planned();
  std::string text =
      unsplit.bound_by() == "inside"
          ? fmt::format(
                "The ring is bound inside its hosts, by {}, at {:g} GB/s of bus bandwidth. "
                "The network would carry {:g}.",
                unsplit.bottleneck(), unsplit.bus_gb_per_s(), unsplit.network_gb_per_s())
          : fmt::format("The ring is bound by the network, by {}, at {:g} GB/s of bus bandwidth.",
                        unsplit.bottleneck(), unsplit.bus_gb_per_s());
  if (planned.logical_nodes() == 1)
    return text + " Splitting its hosts would gain little or nothing.";
  return text + fmt::format(
                    " With each host split into {} logical nodes it would reach {:g} GB/s, "
                    "which is {:.0f}% more.",
                    planned.logical_nodes(), planned.bus_gb_per_s(), 100 * plan.gain());
}

}  // namespace

api::RingPlan plan_rings(std::span<const RingHost> hosts, double across_rails) {
  size_t fewest_gpus = SIZE_MAX;
  for (const RingHost& host : hosts) fewest_gpus = std::min(fewest_gpus, host.model->gpus());
  api::RingPlan plan;
  for (size_t parts = 1; parts <= fewest_gpus; ++parts) {
    const api::RingSplit& split = *plan.add_splits() = SplitRing(hosts, parts).rate(across_rails);
    if (parts == 1) *plan.mutable_unsplit() = *plan.mutable_planned() = split;
    if (plan.unsplit().bus_gb_per_s() > 0 &&
        split.bus_gb_per_s() > (1 + kLeastGainOfASplit) * plan.planned().bus_gb_per_s()) {
      *plan.mutable_planned() = split;
      plan.set_gain(round_to_digits(split.bus_gb_per_s() / plan.unsplit().bus_gb_per_s() - 1, 3));
    }
  }
  SplitRing(hosts, plan.planned().logical_nodes()).describe(plan);
  plan.set_summary(summary_of_rings(plan));
  return plan;
}

}  // namespace fabricscope::rings
