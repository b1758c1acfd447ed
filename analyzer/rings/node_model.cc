#include "analyzer/rings/node_model.h"

#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "common/base/text.h"

namespace fabricscope::rings {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

size_t common_depth(const Layout::Ancestors& a, const Layout::Ancestors& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

void limit_inside(LogicalNode& node, double rate, const char* links) {
  if (rate >= node.inside) return;
  node.inside = rate;
  node.narrowest = links;
}

// For each GPU, the first that NVLinks among these join it to.
std::vector<size_t> nvlink_islands(std::span<const Layout::Gpu> gpus) {
  std::vector<size_t> islands(gpus.size());
  std::iota(islands.begin(), islands.end(), 0);
  for (size_t a = 0; a < gpus.size(); ++a) {
    for (size_t b = 0; b < a; ++b) {
      if (std::min(gpus[a].to_nvswitches, gpus[b].to_nvswitches) == 0 &&
          !gpus[a].to_peers.contains(gpus[b].number))
        continue;
      const auto [kept, joined] = std::minmax({islands[a], islands[b]});
      std::ranges::replace(islands, joined, kept);
    }
  }
  return islands;
}

// Of a channel's hops from `gpus` GPUs, all but one stay among them.
double spread_over(size_t gpus, double rate) {
  return gpus < 2 ? kUnlimited : rate * static_cast<double>(gpus) / static_cast<double>(gpus - 1);
}

// Each channel passes through an island by its NVLinks, and leaves it by some GPU's PCIe link.
void bound_by_islands(std::span<const Layout::Gpu> gpus, const std::vector<size_t>& islands,
                      LogicalNode& node) {
  std::map<size_t, double> ways_out;
  for (size_t at = 0; at < gpus.size(); ++at) {
    double nvlinks = gpus[at].to_nvswitches;
    for (const Layout::Gpu& peer : gpus) {
      const auto link = gpus[at].to_peers.find(peer.number);
      nvlinks += link == gpus[at].to_peers.end() ? 0 : link->second;
    }
    limit_inside(node, spread_over(std::ranges::count(islands, islands[at]), nvlinks), "NVLinks");
    ways_out[islands[at]] += gpus[at].pcie.value_or(kUnlimited);
  }
  for (const auto& [island, rate] : ways_out) limit_inside(node, rate, "GPUs' PCIe links");
}

}  // namespace

Result<double> parse_rate(std::string_view text) {
  constexpr double kLeastRate = 0.01;
  constexpr double kGreatestRate = 1e5;
  for (const auto& [unit, bytes] :
       {std::pair<std::string_view, double>("GB/s", 1), {"Gb/s", 0.125}}) {
    if (!text.ends_with(unit)) continue;
    const auto number = parse_number<double>(trim(text.substr(0, text.size() - unit.size())));
    if (number && *number * bytes >= kLeastRate && *number * bytes <= kGreatestRate)
      return *number * bytes;
  }
  return fail("'{}' is not a rate such as 400Gb/s, in bits, or 200GB/s, in bytes", printable(text));
}

Result<NodeModel> NodeModel::make(Layout layout, const GivenRates& given) {
  NodeModel model(std::move(layout), given.inside);
  FABRICSCOPE_TRY(model.choose_nics(given.nics));
  std::vector<std::string> lacking;
  if (const auto checked = model.check_inside_rates(); !checked)
    lacking.push_back(checked.error().message);
  std::vector<std::string> unrated;
  for (Layout::Nic& nic : model.layout_.nics) {
    if (given.nic) nic.speed = given.nic;
    if (!nic.speed) unrated.push_back(nic.name);
  }
  if (!unrated.empty())
    lacking.push_back(fmt::format("the speed of {} (--nic-rate)", list_of(unrated, 2)));
  if (lacking.empty()) return model;
  return fail("it lacks {}. A file that NCCL_TOPO_DUMP_FILE has written has the rates",
              fmt::join(lacking, ", and "));
}

// A NIC serves the GPUs nearest to it in equal parts. Where some share a PCIe switch with a GPU,
// the rest are taken to be for storage or management.
Result<> NodeModel::choose_nics(const std::vector<std::string>& named) {
  std::vector<Layout::Nic>& nics = layout_.nics;
  if (nics.empty()) return fail("it has no NIC");
  std::vector<std::string> names;
  names.reserve(nics.size());
  for (const Layout::Nic& nic : nics) names.push_back(nic.name);
  for (const std::string& name : named) {
    if (std::ranges::count(names, name) == 0)
      return fail("it has no NIC '{}', only {}", printable(name), list_of(names, 16));
  }
  const auto nearness = [&](const Layout::Nic& nic) {
    size_t depth = 0;
    for (const Layout::Gpu& gpu : layout_.gpus)
      depth = std::max(depth, common_depth(nic.ancestors, gpu.ancestors));
    return depth;
  };
  const auto shares_a_switch = [&](const Layout::Nic& nic) { return nearness(nic) > 1; };
  const bool some_share = std::ranges::any_of(nics, shares_a_switch);
  std::erase_if(nics, [&](const Layout::Nic& nic) {
    if (!named.empty()) return std::ranges::count(named, nic.name) == 0;
    if (!some_share || shares_a_switch(nic)) return false;
    unused_nics_.push_back(nic.name);
    return true;
  });
  std::map<size_t, size_t> slots;  // taken, by first GPU
  for (const Layout::Nic& nic : nics) {
    Served& served = served_.emplace_back();
    const size_t depth = nearness(nic);
    for (size_t at = 0; at < gpus(); ++at) {
      if (common_depth(nic.ancestors, layout_.gpus[at].ancestors) == depth)
        served.gpus.push_back(at);
    }
    served.slot = {served.gpus.front(), slots[served.gpus.front()]++};
  }
  return {};
}

Result<> NodeModel::check_inside_rates() const {
  if (inside_ || gpus() == 1) return {};
  if (!std::ranges::all_of(layout_.gpus, &Layout::Gpu::is_described))
    return fail("the NVLinks of its GPUs (--inside-rate)");
  if (std::ranges::max(nvlink_islands(layout_.gpus)) == 0) return {};
  for (const Layout::Gpu& gpu : layout_.gpus) {
    if (!gpu.pcie) return fail("the PCIe rate of GPU {} (--inside-rate)", gpu.number);
    for (const uint32_t id : gpu.ancestors) {
      const bool is_above_all = std::ranges::all_of(layout_.gpus, [&](const Layout::Gpu& other) {
        return std::ranges::count(other.ancestors, id) > 0;
      });
      if (is_above_all || layout_.branches[id].rate) continue;
      return fail("the rate of the {} above GPU {} (--inside-rate)",
                  layout_.branches[id].is_cpu ? "CPU" : "PCIe switch", gpu.number);
    }
  }
  return {};
}

std::vector<LogicalNode> NodeModel::split(size_t parts) const {
  std::vector<LogicalNode> nodes;
  nodes.reserve(parts);
  for (size_t at = 0; at < parts; ++at)
    nodes.push_back(part(at * gpus() / parts, (at + 1) * gpus() / parts));
  return nodes;
}

LogicalNode NodeModel::part(size_t first, size_t end) const {
  const Gpus gpus = Gpus(layout_.gpus).subspan(first, end - first);
  LogicalNode node;
  for (const Layout::Gpu& gpu : gpus) node.gpus.push_back(gpu.number);
  std::vector<const Layout::Nic*> nics;
  double through_pcie = 0;
  for (size_t at = 0; at < served_.size(); ++at) {
    const std::vector<size_t>& served = served_[at].gpus;
    const auto own =
        std::ranges::count_if(served, [&](size_t it) { return it >= first && it < end; });
    if (own == 0) continue;
    const Layout::Nic& nic = *nics.emplace_back(&layout_.nics[at]);
    const double share = static_cast<double>(own) / static_cast<double>(served.size());
    node.nics.push_back({nic.name, served_[at].slot, share * nic.speed.value_or(0)});
    node.network += node.nics.back().rate;
    through_pcie += share * std::min(nic.speed.value_or(0), nic.pcie.value_or(kUnlimited));
  }
  if (inside_) {
    limit_inside(node, spread_over(gpus.size(), *inside_), "links between the GPUs");
  } else {
    const std::vector<size_t> islands = nvlink_islands(gpus);
    bound_by_islands(gpus, islands, node);
    bound_by_branches(gpus, islands, nics, node);
  }
  if (through_pcie < node.network) limit_inside(node, through_pcie, "NICs' PCIe links");
  return node;
}

// Each channel crosses a branch's link if it parts GPUs that no NVLink joins. With NICs on both
// sides it need not cross back, so half of them can go each way.
void NodeModel::bound_by_branches(Gpus gpus, const std::vector<size_t>& islands,
                                  const std::vector<const Layout::Nic*>& nics,
                                  LogicalNode& node) const {
  std::set<uint32_t> above;
  for (const Layout::Gpu& gpu : gpus) above.insert(gpu.ancestors.begin(), gpu.ancestors.end());
  for (const uint32_t id : above) {
    const auto is_below = [&](const auto& it) { return std::ranges::count(it.ancestors, id) > 0; };
    std::map<size_t, std::set<bool>> sides;  // by island
    for (size_t at = 0; at < gpus.size(); ++at) sides[islands[at]].insert(is_below(gpus[at]));
    if (std::ranges::all_of(gpus, is_below) ||
        std::ranges::any_of(sides, [](const auto& it) { return it.second.size() > 1; }))
      continue;
    std::set<bool> nic_sides;
    for (const Layout::Nic* nic : nics) nic_sides.insert(is_below(*nic));
    const Layout::Branch& branch = layout_.branches[id];
    limit_inside(node, branch.rate.value_or(kUnlimited) * (nic_sides.size() > 1 ? 2 : 1),
                 branch.is_cpu ? "links between the CPUs" : "PCIe switches' uplinks");
  }
}

}  // namespace fabricscope::rings
