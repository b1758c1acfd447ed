#include "analyzer/counters/pause_trees.h"

#include <algorithm>

namespace fabricscope::analyzer {
namespace {

using Origin = PauseTree::Origin;

// A quiet port tells its load once a minute.
constexpr Duration kLoadWindow = 10s;
// The link and its senders are not read at one moment.
constexpr double kBurstAllowance = 0.9;

bool is_more_paused(const PausedLink& a, const PausedLink& b) { return a.share > b.share; }

// Devices and the paused links between them. Hosts do not forward, so pauses end at one.
class PauseGraph {
 public:
  PauseGraph(const Evidence& evidence, const PauseOptions& options,
             std::map<LinkId, PausedLink> paused)
      : evidence_(evidence),
        topology_(evidence.topology()),
        options_(options),
        paused_(std::move(paused)) {
    for (const auto& [link, it] : paused_) into_[topology_.to_device(link)].push_back(it);
    for (auto& [device, links] : into_)
      std::stable_sort(links.begin(), links.end(), is_more_paused);
  }

  std::vector<PauseTree> trees() {
    std::vector<PauseTree> found;
    for (const auto& [device, links] : into_) {
      if (way_on(device) == nullptr) found.push_back(tree_at(device));
    }
    std::stable_sort(found.begin(), found.end(), [](const PauseTree& a, const PauseTree& b) {
      return std::pair(a.is_stalled(), a.roots[0].share) >
             std::pair(b.is_stalled(), b.roots[0].share);
    });
    for (const PauseTree& it : found) taken_.insert(it.device);
    for (PauseTree& it : found) grow(it);
    // Whatever leads to no origin leads round in a ring.
    for (const auto& [device, links] : into_) {
      if (!taken_.contains(device)) grow(*found.insert(found.begin(), cycle_from(device)));
    }
    return found;
  }

 private:
  // Whether the pauses that this link suffers can account for those that its sender sends.
  bool explains_sender(const PausedLink& link) const {
    const DeviceId sender = topology_.from_device(link.link);
    const auto inbound = into_.find(sender);
    return inbound != into_.end() && !topology_.device(sender).is_host &&
           link.share >= options_.passed_on_share * inbound->second[0].share;
  }

  // The most paused of the links out of a device that explain it.
  const PausedLink* way_on(DeviceId device) const {
    const PausedLink* best = nullptr;
    for (const PortId port : topology_.device(device).ports) {
      const auto it = paused_.find(link_from(port));
      if (it == paused_.end() || !explains_sender(it->second)) continue;
      if (best == nullptr || is_more_paused(it->second, *best)) best = &it->second;
    }
    return best;
  }

  std::optional<LinkId> fullest_link_from(DeviceId device, double paused_share) const {
    std::optional<LinkId> fullest;
    double most =
        std::clamp(paused_share * kBurstAllowance, options_.bursty_full_share, options_.full_share);
    for (const PortId port : topology_.device(device).ports) {
      const LinkCounters counters(evidence_, link_from(port));
      const Time read_at = std::max(counters.sender().read_at(), counters.receiver().read_at());
      if (evidence_.now() - read_at > PortTable::kStaleAfter) continue;
      const auto paused = paused_.find(link_from(port));
      const double busy = counters.load({read_at - kLoadWindow, read_at}).value_or(0) +
                          (paused == paused_.end() ? 0 : paused->second.share);
      if (busy < most) continue;
      most = busy;
      fullest = link_from(port);
    }
    return fullest;
  }

  PauseTree tree_at(DeviceId device) const {
    PauseTree tree{.device = device, .roots = into_.at(device)};
    if (topology_.device(device).is_host) return tree;
    tree.switches = {device};
    const std::vector<PortId>& ports = topology_.device(device).ports;
    // Senders to a full link take turns, so none of them is stopped altogether.
    if (const auto full = tree.roots[0].is_stuck()
                              ? std::nullopt
                              : fullest_link_from(device, tree.roots[0].share)) {
      tree.origin = Origin::kFullLink;
      tree.full_link = *full;
    } else {
      const bool seen = std::all_of(ports.begin(), ports.end(), [&](PortId port) {
        return counts_pauses(evidence_, link_from(port)) || evidence_.ports().down().contains(port);
      });
      tree.origin = seen ? Origin::kSwitch : Origin::kUnseen;
    }
    return tree;
  }

  PauseTree cycle_from(DeviceId device) {
    std::vector<PausedLink> walk;
    std::map<DeviceId, size_t> reached_at;
    while (reached_at.emplace(device, walk.size()).second) {
      walk.push_back(*way_on(device));
      device = topology_.to_device(walk.back().link);
    }
    PauseTree tree{.origin = Origin::kCycle, .device = device};
    tree.roots.assign(walk.begin() + static_cast<ptrdiff_t>(reached_at[device]), walk.end());
    // It must be named alike wherever the walk came in.
    std::rotate(tree.roots.begin(),
                std::min_element(tree.roots.begin(), tree.roots.end(),
                                 [](const auto& a, const auto& b) { return a.link < b.link; }),
                tree.roots.end());
    for (const PausedLink& it : tree.roots) tree.switches.push_back(topology_.from_device(it.link));
    taken_.insert(tree.switches.begin(), tree.switches.end());
    return tree;
  }

  // Upstream, breadth first.
  void grow(PauseTree& tree) {
    const auto follow = [&](const PausedLink& link) {
      const DeviceId sender = topology_.from_device(link.link);
      if (explains_sender(link) && taken_.insert(sender).second) tree.switches.push_back(sender);
    };
    std::set<LinkId> roots;
    for (const PausedLink& it : tree.roots) {
      roots.insert(it.link);
      follow(it);
    }
    // NOLINTNEXTLINE(modernize-loop-convert): it grows on the way
    for (size_t next = 0; next < tree.switches.size(); ++next) {
      for (const PausedLink& it : into_.at(tree.switches[next])) {
        if (roots.contains(it.link)) continue;
        tree.branches.push_back(it);
        follow(it);
      }
    }
  }

  const Evidence& evidence_;
  const Topology& topology_;
  const PauseOptions& options_;
  std::map<LinkId, PausedLink> paused_;
  std::map<DeviceId, std::vector<PausedLink>> into_;  // the most paused first
  std::set<DeviceId> taken_;
};

}  // namespace

bool PauseTree::is_stalled() const {
  const auto stalled = [](const PausedLink& it) { return it.stalled; };
  return origin == Origin::kCycle ? std::all_of(roots.begin(), roots.end(), stalled)
                                  : std::any_of(roots.begin(), roots.end(), stalled);
}

Interval PauseTree::seen() const {
  Interval all = roots[0].seen;
  for (const PausedLink& it : roots) all = all.joined(it.seen);
  return all;
}

const std::vector<PauseTree>& PauseWatch::trees(const Evidence& evidence) {
  const std::pair now(evidence.generation(), evidence.now());
  if (std::exchange(as_of_, now) != now)
    trees_ = PauseGraph(evidence, options_, finder_.find(evidence)).trees();
  return trees_;
}

}  // namespace fabricscope::analyzer
