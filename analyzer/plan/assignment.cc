#include "analyzer/plan/assignment.h"

#include <algorithm>
#include <numeric>

#include "analyzer/plan/colouring.h"
#include "analyzer/plan/cuts.h"
#include "analyzer/plan/way_search.h"
#include "common/base/text.h"

namespace fabricscope {
namespace {

// By crossing. An empty way is one that is not chosen yet.
using ChosenWays = std::vector<Way>;

std::string flow_text(const Topology& topology, const JobFlow& flow) {
  return fmt::format("the flow from {} to {}", topology.port_name(flow.from),
                     topology.port_name(flow.to));
}

Result<Crossing> crossing_of(const Routes& routes, const LinkLoads& idle, const JobFlow& flow) {
  FABRICSCOPE_TRY(routes.check_nic_pair(flow.from, flow.to));
  const Topology& topology = routes.topology();
  const auto refuse = [&](std::string_view why) {
    return fail("{} {}", flow_text(topology, flow), why);
  };
  if (flow.bytes == 0 || flow.bytes > kMostFlowBytes) {
    return refuse(fmt::format("must have from 1 to {} bytes", format_count(kMostFlowBytes)));
  }
  for (const LinkId link : {link_from(flow.from), link_into(flow.to)}) {
    if (idle.is_down(link)) return refuse("needs " + topology.link_name(link) + ", which is down");
  }
  const uint32_t links = std::max(1U, *routes.switches_between(flow.from, flow.to)) - 1;
  if (links > Way::kMostLinks) {
    return refuse(fmt::format("passes more than {} switches", Way::kMostLinks + 1));
  }
  Crossing crossing{topology.owner(far_end(flow.from)), topology.owner(far_end(flow.to)),
                    static_cast<uint8_t>(links), flow.bytes};
  for (const Path& path : flow.candidates) {
    const auto way = Way::of(topology, path, flow.from, flow.to);
    if (!way) return refuse("has a candidate that is not an exact path between them");
    if (std::ranges::none_of(*way, [&](LinkId link) { return idle.is_down(link); })) {
      crossing.candidates.push_back(*way);
    }
  }
  if (!flow.candidates.empty() && crossing.candidates.empty()) {
    return refuse("has a link that is down on every path with a known source port");
  }
  return crossing;
}

// Finishes and improves choices of ways for crossings, which come largest first.
class WayChooser {
 public:
  WayChooser(const Routes& routes, const LinkLoads& idle, std::span<const Crossing> crossings,
             const AssignmentOptions& options)
      : link_count_(routes.topology().link_count()),
        idle_(idle),
        crossings_(crossings),
        options_(options),
        search_(routes) {}

  // Drops the ways that are not allowed, and gives each crossing without one the cheapest in turn.
  // Returns a crossing that can have none.
  std::optional<size_t> complete(ChosenWays& ways) {
    for (size_t at = 0; at < ways.size(); ++at) {
      if (!is_allowed(crossings_[at], ways[at])) ways[at] = {};
    }
    LinkLoads loads = loads_of(ways);
    for (size_t at = 0; at < ways.size(); ++at) {
      if (ways[at].size > 0) continue;
      const auto way = search_.cheapest(crossings_[at], {loads, crossings_[at].bytes});
      if (!way) return at;
      ways[at] = *way;
      loads.add(*way, crossings_[at].bytes);
    }
    return std::nullopt;
  }

  // Moves one crossing at a time to a lighter way, which never raises the peak.
  void settle(ChosenWays& ways) {
    LinkLoads loads = loads_of(ways);
    const uint64_t limit = search_.work() + options_.most_links_examined;
    bool moved = true;
    for (uint32_t pass = 0; moved && pass < options_.settling_passes; ++pass) {
      moved = false;
      for (size_t at = 0; at < ways.size() && search_.work() < limit; ++at) {
        moved |= move(at, ways[at], loads, 0, {});
      }
    }
  }

  // Gets past a peak that no single move lowers. Crossings on the links that are at the peak must
  // move, if need be to where they push others out, and a link grows dearer each round that it is
  // contested. `best` changes only when the peak falls.
  void negotiate(ChosenWays& best, double bound_seconds) {
    ChosenWays ways = best;
    LinkLoads loads = loads_of(ways);
    double ceiling = peak(ways, loads);
    std::vector<uint32_t> contests(link_count_);
    std::vector<size_t> order(ways.size());
    std::iota(order.begin(), order.end(), 0);
    std::mt19937_64 dice(ways.size());
    uint64_t limit = search_.work() + options_.most_links_examined;
    for (uint32_t round = 0; round < options_.rounds_without_gain && search_.work() < limit &&
                             is_lighter(bound_seconds, ceiling);
         ++round) {
      // Else the same crossing would always be the one to give way.
      std::rotate(order.begin(), order.begin() + static_cast<ptrdiff_t>(dice() % order.size()),
                  order.end());
      for (const size_t at : order) {
        if (search_.work() < limit && contest(ways[at], loads, ceiling, contests)) {
          move(at, ways[at], loads, ceiling, contests);
        }
      }
      limit -= std::min<uint64_t>(limit, ways.size());
      if (const double reached = peak(ways, loads); is_lighter(reached, ceiling)) {
        best = ways;
        ceiling = reached;
        std::ranges::fill(contests, 0);
        round = 0;
      }
    }
  }

  LoadSummary summary(const ChosenWays& ways) const {
    const LinkLoads loads = loads_of(ways);
    LoadSummary summary;
    std::vector<uint32_t> flows(link_count_);
    for (const Way& way : ways) {
      for (const LinkId link : way) {
        summary.most_flows = std::max(summary.most_flows, ++flows[index(link)]);
        summary.shared_links += flows[index(link)] == 2 ? 1 : 0;
        if (loads.seconds(link) <= summary.peak_seconds) continue;
        summary.peak_seconds = loads.seconds(link);
        summary.busiest = link;
      }
    }
    return summary;
  }

  // The median of some draws for the crossings with no way in `known`. The more crossings there
  // are, the less draws differ.
  LoadSummary hashed_summary(const ChosenWays& known, const ChosenWays& planned) const {
    constexpr int kTriesPastDeadEnds = 16;
    std::mt19937_64 dice(known.size());
    constexpr size_t kDrawnWays = 8192;
    // Each draw also costs a pass over the links.
    const auto size = std::max<size_t>({known.size(), link_count_ / 64, 1});
    std::vector<LoadSummary> draws(std::clamp<size_t>(kDrawnWays / size, 3, 101) | 1);
    for (LoadSummary& draw : draws) {
      ChosenWays ways = known;
      for (size_t at = 0; at < ways.size(); ++at) {
        for (int tries = 0; ways[at].size == 0 && tries < kTriesPastDeadEnds; ++tries) {
          ways[at] = search_.random(crossings_[at], idle_, dice).value_or(Way());
        }
        if (ways[at].size == 0) ways[at] = planned[at];
      }
      draw = summary(ways);
    }
    std::ranges::sort(draws, {}, &LoadSummary::peak_seconds);
    return draws[draws.size() / 2];
  }

 private:
  bool is_allowed(const Crossing& crossing, const Way& way) const {
    return std::ranges::all_of(way, [&](LinkId link) { return idle_.is_open(link); }) &&
           (crossing.candidates.empty() || std::ranges::count(crossing.candidates, way) > 0);
  }

  LinkLoads loads_of(const ChosenWays& ways) const {
    LinkLoads loads = idle_;
    for (size_t at = 0; at < ways.size(); ++at) loads.add(ways[at], crossings_[at].bytes);
    return loads;
  }

  static double peak(const ChosenWays& ways, const LinkLoads& loads) {
    double seconds = 0;
    for (const Way& way : ways) {
      for (const LinkId link : way) seconds = std::max(seconds, loads.seconds(link));
    }
    return seconds;
  }

  // Counts a contest for each of the way's links that is at the ceiling, and says if any is.
  static bool contest(const Way& way, const LinkLoads& loads, double ceiling,
                      std::vector<uint32_t>& contests) {
    bool any = false;
    for (const LinkId link : way) {
      if (is_lighter(loads.seconds(link), ceiling)) continue;
      ++contests[index(link)];
      any = true;
    }
    return any;
  }

  bool move(size_t at, Way& way, LinkLoads& loads, double ceiling,
            std::span<const uint32_t> contests) {
    const Crossing& crossing = crossings_[at];
    loads.remove(way, crossing.bytes);
    const LinkPrices prices{loads, crossing.bytes, ceiling, contests};
    const Way other = search_.cheapest(crossing, prices).value_or(way);
    const bool is_cheaper = WayCost::of(other, prices) < WayCost::of(way, prices);
    if (is_cheaper) way = other;
    loads.add(way, crossing.bytes);
    return is_cheaper;
  }

  uint32_t link_count_;
  const LinkLoads& idle_;
  std::span<const Crossing> crossings_;
  const AssignmentOptions& options_;
  WaySearch search_;
};

// The flows that pass more than one switch, largest first.
struct CrossingFlows {
  std::vector<Crossing> crossings;
  std::vector<size_t> flows;  // by crossing
  ChosenWays current;
};

Result<CrossingFlows> crossing_flows(const Routes& routes, const LinkLoads& idle,
                                     std::span<const JobFlow> flows) {
  if (flows.size() > kMostPlannedFlows) {
    return fail("a plan holds at most {} flows", format_count(kMostPlannedFlows));
  }
  std::vector<size_t> order(flows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t at) { return flows[at].bytes; });
  CrossingFlows all;
  for (const size_t at : order) {
    const JobFlow& flow = flows[at];
    auto crossing = crossing_of(routes, idle, flow);
    if (!crossing) return fail(crossing.error());
    if (crossing->links == 0) continue;
    all.crossings.push_back(std::move(*crossing));
    all.flows.push_back(at);
    all.current.push_back(
        Way::of(routes.topology(), flow.current, flow.from, flow.to).value_or(Way()));
  }
  return all;
}

// Fills in what follows from the ways: paths, and the flows on avoided links.
void write_paths(const Topology& topology, LinkLoads loads, std::span<const JobFlow> flows,
                 const CrossingFlows& job, const ChosenWays& ways, PathAssignment& plan) {
  ChosenWays by_flow(flows.size());
  for (size_t at = 0; at < ways.size(); ++at) by_flow[job.flows[at]] = ways[at];
  plan.paths.reserve(flows.size());
  for (size_t at = 0; at < flows.size(); ++at) {
    const JobFlow& flow = flows[at];
    bool avoided = false;
    plan.paths.push_back(by_flow[at].path(topology, flow.from, flow.to));
    plan.paths.back().each_link([&](LinkId link) {
      avoided |= loads.is_avoided(link);
      if (link != link_from(flow.from) && link != link_into(flow.to)) return;
      loads.add(link, flow.bytes);
      plan.nic_seconds = std::max(plan.nic_seconds, loads.seconds(link));
    });
    if (avoided) plan.on_avoided_links.push_back(at);
  }
}

}  // namespace

Result<PathAssignment> assign_paths(const Routes& routes, std::span<const JobFlow> flows,
                                    const FabricConditions& conditions,
                                    const AssignmentOptions& options) {
  const Topology& topology = routes.topology();
  const auto idle = LinkLoads::make(topology, conditions);
  if (!idle) return fail(idle.error());
  const auto job = crossing_flows(routes, *idle, flows);
  if (!job) return fail(job.error());
  const Tiers tiers(topology);
  WayChooser chooser(routes, *idle, job->crossings, options);

  ChosenWays best = colour_ways(topology, tiers, job->crossings, &*idle);
  if (const auto stuck = chooser.complete(best)) {
    return fail("{} has a link that is down on every shortest path",
                flow_text(topology, flows[job->flows[*stuck]]));
  }
  const bool crosses_avoided = std::ranges::any_of(best, [&](const Way& way) {
    return std::ranges::any_of(way, [&](LinkId link) { return idle->is_avoided(link); });
  });
  PathAssignment plan;
  plan.bound_seconds = least_peak_seconds(topology, tiers, *idle, job->crossings, crosses_avoided);
  plan.after = chooser.summary(best);
  const auto try_from = [&](ChosenWays ways, bool wins_ties) {
    if (chooser.complete(ways)) return;
    const LoadSummary load = chooser.summary(ways);
    if (wins_ties ? is_lighter(plan.after.peak_seconds, load.peak_seconds)
                  : !is_lighter(load.peak_seconds, plan.after.peak_seconds)) {
      return;
    }
    best = std::move(ways);
    plan.after = load;
  };
  if (!plan.is_proven_optimal() && !(conditions.down.empty() && conditions.avoided.empty())) {
    try_from(colour_ways(topology, tiers, job->crossings, nullptr), false);
  }
  if (!plan.is_proven_optimal()) try_from(ChosenWays(best.size()), false);
  // Flows are not moved for no gain.
  const auto unknown = static_cast<size_t>(std::ranges::count(job->current, Way()));
  if (unknown < best.size()) try_from(job->current, true);
  // Even at the bound, a flow may share a link with another job for no reason.
  if (!plan.is_proven_optimal() || !conditions.other_bytes.empty()) {
    chooser.settle(best);
    chooser.negotiate(best, plan.bound_seconds);
    chooser.settle(best);
    plan.after = chooser.summary(best);
  }
  plan.before =
      unknown > 0 ? chooser.hashed_summary(job->current, best) : chooser.summary(job->current);
  plan.before_is_estimate = unknown > 0;
  write_paths(topology, *idle, flows, *job, best, plan);
  return plan;
}

}  // namespace fabricscope
