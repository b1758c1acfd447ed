#include "analyzer/hashing/pool_look.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "analyzer/evidence/evidence.h"
#include "analyzer/hashing/choice_sample.h"

namespace fabricscope::analyzer {
namespace {

// Fewer legs after one link show neither a spread nor its lack.
constexpr uint32_t kFewestLegsToTell = 4;
// Odds of 20 to 1 that a nearer choice explains some legs, so that no farther one is blamed.
constexpr double kEvidenceToExplain = 3;
// With more gaps than one to this many legs, a switch's idle links may only be unseen.
constexpr size_t kLegsPerGap = 8;

// Whether a leg meets `later` whichever link it takes at `earlier`.
bool rejoins(const ChoiceMap::Choice& earlier, const ChoiceMap::Choice& later) {
  return earlier.has_one_neighbour || (earlier.is_up && earlier.tier >= later.tier);
}

void add_counts(LinkCounts& sum, const LinkCounts& counts) {
  sum.resize(counts.size());
  for (size_t at = 0; at < sum.size(); ++at) sum[at] += counts[at];
}

// Two tests. Within a switch: legs that made different choices before take different links.
// Across switches, where the earlier choice was that of the switch itself: each leaves other links
// without any leg.
class PoolLooker {
 public:
  PoolLooker(const Evidence& evidence, const ChoiceMap& map, const PoolLookOptions& options)
      : evidence_(evidence), map_(map), options_(options) {}

  PoolLook look(const ChoiceMap::Pool& pool) && {
    std::vector<ChoiceSample> samples;
    for (const ChoiceMap::Choice* choice : pool) {
      if (samples.emplace_back(evidence_, map_, *choice).draws.empty()) samples.pop_back();
    }
    idle_cables_count_ = are_idle_throughout(samples);
    for (const ChoiceSample& sample : samples) {
      look_.rerouted_at = std::max(look_.rerouted_at, sample.rerouted_at);
      test_within(sample);
    }
    double strongest = test_across(samples);
    for (const auto& [stage, parts] : by_stage_)
      strongest = std::max(strongest, pooled_evidence(parts));
    // The tests share their legs, so only their mean is an e-value.
    look_.evidence = strongest - std::log(by_stage_.size() + 1);
    name_switches();
    return std::move(look_);
  }

 private:
  // The legs of a sample that took one earlier link.
  struct Cell {
    LinkCounts counts;
    std::vector<uint32_t> draws;
  };
  using Cells = std::map<LinkId, Cell>;

  // The links of a group that no leg takes though they seem to work.
  struct Starved {
    std::vector<uint32_t> positions;
    uint32_t legs = 0;  // traced while they all did
  };

  bool are_idle_throughout(const std::vector<ChoiceSample>& samples) const {
    std::map<DeviceId, size_t> idle;
    size_t total = 0;
    for (const ChoiceSample& sample : samples) {
      const size_t count = sample.totals.size() - sample.links_taken(sample.totals);
      const size_t counted = 2 * count >= sample.totals.size() ? count : 0;
      idle[sample.choice->at] += counted;
      total += sample.choice->is_up ? counted : 0;
    }
    return idle.size() >= options_.fewest_idle_switches && total >= options_.fewest_idle_links &&
           std::all_of(idle.begin(), idle.end(), [](const auto& it) { return it.second > 0; });
  }

  // From the first trace that crossed the link to the last. A path outlives a drain of its cable
  // until it is traced again, so it proves nothing about other times.
  Interval seen_working(LinkId link) const {
    Interval seen{Time::max(), Time::min()};
    const auto add = [&](LegId leg) {
      const Time at = evidence_.flows().state(leg).traced_at;
      if (at != Time()) seen = {std::min(seen.from, at), std::max(seen.to, at)};
    };
    for (const LegId leg : evidence_.legs().on(link)) add(leg);
    const Topology& topology = evidence_.topology();
    for (const LegTable::Open& gap : evidence_.legs().gaps_from(topology.from_device(link))) {
      if (gap.links == 1 && gap.other_end == topology.to_device(link)) add(gap.leg);
    }
    return seen;
  }

  Starved starved(const ChoiceSample& sample) const {
    const auto legs_within = [&](Interval when) {
      return static_cast<uint32_t>(std::count_if(
          sample.draws.begin(), sample.draws.end(),
          [&](const auto& it) { return when.from <= it.traced_at && it.traced_at <= when.to; }));
    };
    if (sample.lost_from_sight * kLegsPerGap > sample.draws.size()) return {};
    const ChoiceMap::Choice& choice = *sample.choice;
    Starved found;
    Interval all_worked{Time::min(), Time::max()};
    for (uint32_t at = 0; at < choice.links.size(); ++at) {
      if (!sample.is_unused(at)) continue;
      if (!idle_cables_count_ || !choice.is_up) {
        const Interval worked = seen_working(opposite(choice.links[at]));
        if (size_t{2} * legs_within(worked) < sample.draws.size() || is_doubtful(sample, at))
          continue;
        all_worked = {std::max(all_worked.from, worked.from), std::min(all_worked.to, worked.to)};
      }
      found.positions.push_back(at);
    }
    found.legs = legs_within(all_worked);
    return found;
  }

  // Whether it is one of parallel cables of which others are taken, and the way back may be theirs.
  bool is_doubtful(const ChoiceSample& sample, uint32_t position) const {
    const std::vector<LinkId>& links = sample.choice->links;
    if (!evidence_.legs().on(opposite(links[position])).empty()) return false;
    const Topology& topology = evidence_.topology();
    for (uint32_t at = 0; at < links.size(); ++at) {
      if (!sample.is_unused(at) &&
          topology.to_device(links[at]) == topology.to_device(links[position]))
        return true;
    }
    return false;
  }

  // By stage, the nearest first.
  std::map<uint32_t, Cells, std::greater<>> cells_of(const ChoiceSample& sample) const {
    std::map<uint32_t, Cells, std::greater<>> stages;
    for (uint32_t at = 0; at < sample.draws.size(); ++at) {
      for (const LinkId link : sample.draws[at].earlier) {
        Cell& cell = stages[map_.choice_of(link)->stage()][link];
        cell.counts.resize(sample.totals.size());
        ++cell.counts[sample.draws[at].taken];
        cell.draws.push_back(at);
      }
    }
    return stages;
  }

  // Where the ways rejoin, a cell is compared only with the other links of its own choice.
  // Otherwise that choice would be blamed for what a still earlier one did.
  const ChoiceMap::Choice* urn_of(LinkId earlier, const ChoiceSample& sample) const {
    const ChoiceMap::Choice* choice = map_.choice_of(earlier);
    return rejoins(*choice, *sample.choice) ? choice : nullptr;
  }

  std::map<const ChoiceMap::Choice*, LinkCounts> fill_urns(const ChoiceSample& sample,
                                                           const Cells& cells) const {
    std::map<const ChoiceMap::Choice*, LinkCounts> urns{{nullptr, sample.totals}};
    for (const auto& [link, cell] : cells) {
      const ChoiceMap::Choice* own = urn_of(link, sample);
      if (own == nullptr) continue;
      add_counts(urns[own], cell.counts);
      for (size_t at = 0; at < cell.counts.size(); ++at) urns[nullptr][at] -= cell.counts[at];
    }
    return urns;
  }

  void test_within(const ChoiceSample& sample) {
    const auto live =
        static_cast<uint32_t>(sample.links_taken(sample.totals) + starved(sample).positions.size());
    std::vector<bool> explained(sample.draws.size());
    for (const auto& [stage, cells] : cells_of(sample)) {
      const auto full = fill_urns(sample, cells);
      auto left = full;
      for (const auto& [link, cell] : cells) {
        // Each cell is drawn from what those before it left, so that their evidence multiplies.
        LinkCounts& urn = left[urn_of(link, sample)];
        if (cell.draws.size() > 1) {
          by_stage_[stage].push_back(
              evidence_of_confinement(cell.counts, urn, options_.planner_bias));
          blame(sample, link, cell, full.at(urn_of(link, sample)), explained);
        }
        for (size_t at = 0; at < urn.size(); ++at) urn[at] -= cell.counts[at];
        count_onward(link, cell, sample.links_taken(cell.counts), live);
      }
    }
  }

  void count_onward(LinkId link, const Cell& cell, uint32_t used, uint32_t live) {
    const auto legs = static_cast<uint32_t>(cell.draws.size());
    if (legs < kFewestLegsToTell || live < 2) return;
    PoolLook::Legs& onward = look_.onward[evidence_.topology().from_device(link)];
    (is_spread(legs, used, live) ? onward.spread : onward.narrow) += legs;
  }

  void blame(const ChoiceSample& sample, LinkId link, const Cell& cell, const LinkCounts& urn,
             std::vector<bool>& explained) {
    const auto known = std::count_if(cell.draws.begin(), cell.draws.end(),
                                     [&](uint32_t it) { return explained[it]; });
    if (2 * known > std::ssize(cell.draws)) return;
    const double evidence = evidence_of_confinement(cell.counts, urn, options_.planner_bias);
    parts_[evidence_.topology().from_device(link)].push_back(evidence);
    parts_[sample.choice->at].push_back(evidence);
    if (evidence < kEvidenceToExplain) return;
    for (const uint32_t it : cell.draws) explained[it] = true;
    offer_example(sample, link, cell, evidence);
  }

  void offer_example(const ChoiceSample& sample, LinkId link, const Cell& cell, double evidence) {
    if (look_.example && evidence <= example_evidence_) return;
    example_evidence_ = evidence;
    look_.example = {link, sample.choice->at, static_cast<uint32_t>(cell.draws.size()),
                     sample.links_taken(cell.counts), static_cast<uint32_t>(cell.counts.size())};
    look_.avoided.clear();
    for (size_t at = 0; at < cell.counts.size(); ++at) {
      if (cell.counts[sample.counted_as[at]] == 0)
        look_.avoided.push_back(sample.choice->links[at]);
    }
  }

  // Of the stages at which legs choose their way to the starved switches, the one whose choice best
  // foretells which link they take there. The nearest wins a tie.
  std::optional<uint32_t> telling_stage(const std::vector<const ChoiceSample*>& confined) const {
    // By stage, then by the earlier position and the later group's kind, then by the later
    // position.
    std::map<uint32_t, std::map<std::tuple<ptrdiff_t, bool, size_t>, LinkCounts>> tables;
    for (const ChoiceSample* sample : confined) {
      for (const auto& [stage, cells] : cells_of(*sample)) {
        for (const auto& [link, cell] : cells) {
          if (urn_of(link, *sample) != nullptr) continue;
          const std::vector<LinkId>& links = map_.choice_of(link)->links;
          const ptrdiff_t position = std::find(links.begin(), links.end(), link) - links.begin();
          add_counts(tables[stage][{position, sample->choice->is_up, cell.counts.size()}],
                     cell.counts);
        }
      }
    }
    std::optional<uint32_t> telling;
    double best = 0;
    for (const auto& [stage, table] : tables) {
      double legs = 0;
      double links = 0;
      for (const auto& [earlier, counts] : table) {
        const double in_row = std::accumulate(counts.begin(), counts.end(), 0.0);
        legs += in_row;
        links += in_row * links_in_use(counts);
      }
      if (legs / links < best) continue;
      best = legs / links;
      telling = stage;
    }
    return telling;
  }

  double test_across(const std::vector<ChoiceSample>& samples) {
    std::vector<double> parts;
    std::vector<const ChoiceSample*> confined;
    std::set<DeviceId> switches;
    std::set<std::vector<uint32_t>> patterns;
    for (const ChoiceSample& sample : samples) {
      const auto [positions, legs] = starved(sample);
      const uint32_t used = sample.links_taken(sample.totals);
      parts.push_back(evidence_of_starvation(
          legs, used, used + static_cast<uint32_t>(positions.size()), options_.weight_ratio));
      if (parts.back() <= 0) continue;
      confined.push_back(&sample);
      switches.insert(sample.choice->at);
      patterns.insert(positions);
    }
    // One switch, or the same links of each, is what a drain or a policy gives.
    if (switches.size() < 2 || patterns.size() < 2) return kNotConfined;
    const double evidence = pooled_evidence(parts);
    if (evidence >= options_.evidence_to_name) name_starved(confined, evidence);
    return evidence;
  }

  void name_starved(const std::vector<const ChoiceSample*>& confined, double evidence) {
    const auto stage = telling_stage(confined);
    if (!stage) return;
    std::map<DeviceId, size_t> fed;
    for (const ChoiceSample* sample : confined) {
      const std::vector<LinkId>& links = sample->choice->links;
      look_.alike[sample->choice->at] = evidence;
      for (const uint32_t at : starved(*sample).positions) look_.unused.push_back(links[at]);
      look_.in_their_groups.insert(look_.in_their_groups.end(), links.begin(), links.end());
      auto stages = cells_of(*sample);
      for (const auto& [link, cell] : stages[*stage]) {
        fed[evidence_.topology().from_device(link)] += cell.draws.size();
        offer_example(*sample, link, cell, static_cast<double>(cell.draws.size()));
      }
    }
    for (const auto& [device, legs] : fed) {
      if (legs >= size_t{2} * kFewestLegsToTell) look_.alike[device] = evidence;
    }
  }

  void name_switches() {
    const double enough = options_.evidence_to_name + std::log(parts_.size() + 1);
    for (const auto& [device, parts] : parts_) {
      const double evidence = pooled_evidence(parts);
      if (evidence >= enough) look_.alike[device] = std::max(look_.alike[device], evidence);
    }
  }

  const Evidence& evidence_;
  const ChoiceMap& map_;
  const PoolLookOptions& options_;
  bool idle_cables_count_ = false;
  std::map<uint32_t, std::vector<double>> by_stage_;
  std::map<DeviceId, std::vector<double>> parts_;  // of the cells that each switch has a part in
  double example_evidence_ = 0;
  PoolLook look_;
};

}  // namespace

PoolLook look_at_pool(const Evidence& evidence, const ChoiceMap& map, const ChoiceMap::Pool& pool,
                      const PoolLookOptions& options) {
  return PoolLooker(evidence, map, options).look(pool);
}

}  // namespace fabricscope::analyzer
