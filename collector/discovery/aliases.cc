#include "collector/discovery/aliases.h"

#include <algorithm>
#include <map>

#include <boost/container/flat_map.hpp>
#include <boost/container/small_vector.hpp>

namespace fabricscope::collector {
namespace {

using Id = TraceGraph::Id;
using Label = uint32_t;  // a switch's name, by number

constexpr Label kNoLabel = ~0U;
constexpr std::string_view kTracedPrefix = "switch-";
// An address is a port's if at least this share of what comes before it is one switch.
constexpr double kOneSwitchShare = 0.75;
// Two switches that were told apart become one if the lesser is seen this often in the other's
// place.
constexpr double kMergingShare = 0.25;
// So many addresses, linked by pairs that have been seen in so many places, are the core of a
// switch.
constexpr uint32_t kSmallestCore = 3;
constexpr uint32_t kPlacesInCommon = 2;
constexpr uint32_t kFirstHopWeight = 4;
constexpr uint32_t kOverwhelmingWeight = 1 << 20;
// Enough for three tiers.
constexpr int kWidthRounds = 4;

// Nodes that ought to be on one switch, and how often each has been seen so.
using Siblings = std::vector<std::pair<Id, uint32_t>>;

// By label, or by root. There are seldom more than two.
using Weights = boost::container::small_flat_map<uint32_t, uint32_t, 4>;

std::pair<uint32_t, uint32_t> heaviest(const Weights& weights) {
  return *std::max_element(weights.begin(), weights.end(),
                           [](const auto& a, const auto& b) { return a.second < b.second; });
}

class Resolver {
 public:
  Resolver(TraceGraph& graph, const AddressBook& book, const Draft& draft)
      : graph_(graph), nodes_(graph.nodes()), states_(nodes_.size()) {
    std::map<Label, Id> firsts;
    for (Id id = 0; id < nodes_.size(); ++id) {
      const TraceGraph::Node& node = nodes_[id];
      State& state = states_[id];
      state.parent = id;
      if (node.first_hop != TraceGraph::kSilence) states_[node.first_hop].is_first_hop = true;
      if (!node.address || node.anycast) continue;
      const auto owner = book.find(*node.address);
      if (owner != book.end()) {
        state.label = state.own_label = label_for(draft.device(owner->second.device).name);
        known_[state.label] = owner->second.device;
        state.is_known = state.identified = true;
        join(firsts.try_emplace(state.label, id).first->second, id);
      } else if (!node.switch_name.empty()) {
        state.label = state.own_label = label_for(node.switch_name);
      }
    }
  }

  Aliases run() && {
    gather_leaves();
    for (int round = 0; round < kWidthRounds && find_wide(); ++round) {
    }
    gather_by_successor();
    gather_by_subnet();
    gather_strays();
    return finish();
  }

 private:
  struct State {
    Id parent = 0;
    Label own_label = kNoLabel;
    bool is_known = false;
    bool is_first_hop = false;
    bool wide = false;
    bool vouched = false;  // it has been among siblings that it agrees with
    // These three hold for a root's whole set.
    Label label = kNoLabel;
    bool identified = false;  // as a whole switch, and not perhaps a part of another's
    uint32_t size = 1;
  };
  struct Dissent {
    Id member;
    Id anchor;
    std::pair<Label, Label> labels;
  };

  Label label_for(const std::string& name) {
    const auto [entry, fresh] = labels_.try_emplace(name, static_cast<Label>(names_.size()));
    if (fresh) names_.push_back(name);
    return entry->second;
  }

  Id root(Id id) {
    for (; states_[id].parent != id; id = states_[id].parent)
      states_[id].parent = states_[states_[id].parent].parent;
    return id;
  }
  State& set_of(Id id) { return states_[root(id)]; }

  // A known switch's label wins, then a name from an earlier time, and then that of `anchor`.
  void join(Id anchor, Id member) {
    State& ours = set_of(anchor);
    State& theirs = set_of(member);
    if (&ours == &theirs) return;
    const bool theirs_is_known = known_.contains(theirs.label);
    if (theirs_is_known && known_.contains(ours.label) && ours.label != theirs.label) return;
    const auto is_lasting = [&](Label it) { return it != kNoLabel && !names_[it].ends_with(':'); };
    if (ours.label == kNoLabel || theirs_is_known ||
        (is_lasting(theirs.label) && !is_lasting(ours.label)))
      ours.label = theirs.label;
    ours.identified |= theirs.identified;
    ours.size += theirs.size;
    theirs.parent = ours.parent;
  }

  // Joins those that agree with the most of them, and keeps the rest for `settle`.
  void weigh(const Siblings& siblings) {
    if (siblings.empty()) return;
    Weights weights;
    for (const auto& [id, weight] : siblings) {
      if (set_of(id).label != kNoLabel) weights[set_of(id).label] += weight;
    }
    const Label leading = weights.empty() ? kNoLabel : heaviest(weights).first;
    const Id anchor = std::find_if(siblings.begin(), siblings.end(), [&](const auto& it) {
                        return set_of(it.first).label == leading;
                      })->first;
    for (const auto& [id, weight] : siblings) {
      const Label label = set_of(id).label;
      if (label == kNoLabel || label == leading) {
        join(anchor, id);
        states_[id].vouched = true;
      } else {
        dissents_.push_back({id, anchor, std::minmax(label, leading)});
      }
    }
    for (const auto& [label, weight] : weights) {
      appearances_[label] += weight;
      if (label != leading) together_[std::minmax(label, leading)] += weight;
    }
  }

  void settle() {
    for (const Dissent& it : std::exchange(dissents_, {})) {
      State& member = states_[it.member];
      const bool has_moved =
          !member.vouched && !member.is_known && !member.wide && set_of(it.member).size == 1;
      if (has_moved) member.label = member.own_label = kNoLabel;
      const double fewest = std::min(appearances_[it.labels.first], appearances_[it.labels.second]);
      if (!has_moved && together_[it.labels] < kMergingShare * fewest) continue;
      join(it.anchor, it.member);
      member.vouched = true;
    }
    appearances_.clear();
    together_.clear();
  }

  void gather_leaves() {
    std::vector<Id> reached;
    for (Id id = 0; id < nodes_.size(); ++id) {
      const TraceGraph::Node& nic = nodes_[id];
      if (nic.address) continue;
      Siblings siblings;
      for (const TraceGraph::Edge& it : nic.before) {
        if (graph_.is_usable(it.from)) siblings.emplace_back(it.from, it.count);
      }
      if (!siblings.empty()) reached.push_back(id);
      if (graph_.is_usable(nic.first_hop)) {
        siblings.emplace_back(
            nic.first_hop, states_[nic.first_hop].is_known ? kOverwhelmingWeight : kFirstHopWeight);
      }
      if (!siblings.empty()) siblings.emplace_back(id, 0);
      weigh(siblings);
    }
    settle();
    for (const Id nic : reached) set_of(nic).identified = true;
  }

  // How often each identified switch has come before the node.
  Weights switches_before(Id id) {
    Weights weights;
    for (const TraceGraph::Edge& it : nodes_[id].before) {
      if (graph_.is_usable(it.from) && set_of(it.from).identified)
        weights[root(it.from)] += it.count;
    }
    return weights;
  }

  bool find_wide() {
    bool found = false;
    for (Id id = 0; id < nodes_.size(); ++id) {
      if (!nodes_[id].address || states_[id].wide || nodes_[id].before.empty()) continue;
      const auto weights = switches_before(id);
      double total = 0;
      for (const auto& [before, weight] : weights) total += weight;
      const bool has_several =
          !weights.empty() && heaviest(weights).second < kOneSwitchShare * total;
      if (!has_several && !states_[id].is_first_hop) continue;
      found = states_[id].wide = set_of(id).identified = true;
    }
    return found;
  }

  // New addresses have no label to keep them apart, so those that surely belong together get one.
  // It ends in a colon, which no switch's name holds.
  void label_cores(std::vector<Siblings>& lists) {
    boost::unordered_flat_map<uint64_t, uint32_t> pairs;
    for (Siblings& siblings : lists) {
      std::sort(siblings.begin(), siblings.end());
      for (size_t at = 1; at < siblings.size(); ++at) {
        const Id a = siblings[at - 1].first;
        const Id b = siblings[at].first;
        if (set_of(a).label == kNoLabel && set_of(b).label == kNoLabel &&
            ++pairs[uint64_t{a} << 32 | b] >= kPlacesInCommon)
          join(a, b);
      }
    }
    for (Id id = 0; id < nodes_.size(); ++id) {
      State& set = states_[id];
      if (set.parent == id && set.label == kNoLabel && !set.identified && set.size >= kSmallestCore)
        set.label = label_for(std::to_string(id) + ":");
    }
  }

  // What comes before a wide address may be on several switches, but nothing tells them apart.
  void gather_by_successor() {
    std::vector<Siblings> lists;
    for (Id id = 0; id < nodes_.size(); ++id) {
      if (!nodes_[id].address) continue;
      const auto weights = switches_before(id);
      const Id leading =
          weights.empty() || states_[id].wide ? TraceGraph::kSilence : heaviest(weights).first;
      Siblings& siblings = lists.emplace_back();
      for (const TraceGraph::Edge& it : nodes_[id].before) {
        if (graph_.is_usable(it.from) && (!set_of(it.from).identified || root(it.from) == leading))
          siblings.emplace_back(it.from, it.count);
      }
    }
    label_cores(lists);
    for (const Siblings& it : lists) weigh(it);
    settle();
  }

  std::optional<Id> usually_before(Id id) const {
    std::optional<TraceGraph::Edge> usual;
    for (const TraceGraph::Edge& it : nodes_[id].before) {
      if (graph_.is_usable(it.from) && (!usual || it.count >= usual->count)) usual = it;
    }
    return usual && !states_[id].wide ? std::optional(usual->from) : std::nullopt;
  }

  // A cable's two ends share a subnet. Between only two leaves nothing else joins a spine's sides.
  void gather_by_subnet() {
    bool in_fours = true;
    for (Id id = 0; id < nodes_.size(); ++id) {
      const auto& address = nodes_[id].address;
      if (address && usually_before(id))
        in_fours &= address->octets.back() % 4 == 1 || address->octets.back() % 4 == 2;
    }
    for (Id id = 0; id < nodes_.size(); ++id) {
      const auto& address = nodes_[id].address;
      const auto before = usually_before(id);
      const auto mate = address && before ? graph_.find(mate_of(*address, in_fours)) : std::nullopt;
      const auto before_mate = mate ? usually_before(*mate) : std::nullopt;
      if (before && mate && before_mate && root(*before_mate) == root(id))
        weigh({{*before, 1}, {*mate, 1}});
    }
    settle();
  }

  // By label, the root of the largest set that has it.
  std::map<Label, Id> heirs() {
    std::map<Label, Id> heirs;
    for (Id id = 0; id < nodes_.size(); ++id) {
      const State& set = states_[id];
      if (set.parent != id || set.label == kNoLabel) continue;
      Id& heir = heirs.try_emplace(set.label, id).first->second;
      if (std::pair(set.identified, set.size) >
          std::pair(states_[heir].identified, states_[heir].size))
        heir = id;
    }
    return heirs;
  }

  // An address on a link that is down comes before nothing any more, and stays where it was.
  void gather_strays() {
    const std::map<Label, Id> by_label = heirs();
    for (Id id = 0; id < nodes_.size(); ++id) {
      const State& state = states_[id];
      if (state.own_label != kNoLabel && !state.vouched && !state.wide && set_of(id).size == 1)
        join(by_label.at(state.own_label), id);
    }
  }

  Aliases::Switch describe(Id id, const std::map<Label, Id>& by_label) {
    const Label label = set_of(id).label;
    if (known_.contains(label) && set_of(id).identified) return {names_[label], known_.at(label)};
    if (label != kNoLabel && by_label.at(label) == root(id) &&
        names_[label].starts_with(kTracedPrefix))
      return {names_[label]};
    std::string name = std::string(kTracedPrefix) + nodes_[id].address.value_or(IpAddress()).text();
    // A device's name holds no colon.
    std::replace(name.begin(), name.end(), ':', '-');
    // The address may have left a switch that has kept the name.
    while (labels_.contains(name) && by_label.contains(labels_.at(name))) name += '+';
    return {name};
  }

  Aliases finish() {
    const std::map<Label, Id> by_label = heirs();
    Aliases aliases{.switch_of = std::vector(nodes_.size(), Aliases::kNoSwitch)};
    for (Id id = 0; id < nodes_.size(); ++id) {
      const State& state = states_[id];
      // An address that nothing has come after yet may be any switch's.
      const bool is_placed = state.vouched || state.wide || state.own_label != kNoLabel;
      uint32_t& number = aliases.switch_of[root(id)];
      if (!nodes_[id].address || nodes_[id].anycast || !is_placed || number != Aliases::kNoSwitch)
        continue;
      number = static_cast<uint32_t>(aliases.switches.size());
      aliases.switches.push_back(describe(id, by_label));
    }
    aliases.wide.reserve(nodes_.size());
    for (Id id = 0; id < nodes_.size(); ++id) {
      const uint32_t number = aliases.switch_of[id] = aliases.switch_of[root(id)];
      aliases.wide.push_back(states_[id].wide);
      TraceGraph::Node& node = graph_.node(id);
      if (!node.address) continue;
      node.switch_name = number == Aliases::kNoSwitch ? "" : aliases.switches[number].name;
      node.narrow = !states_[id].wide && number != Aliases::kNoSwitch;
    }
    return aliases;
  }

  TraceGraph& graph_;
  const std::vector<TraceGraph::Node>& nodes_;
  std::vector<State> states_;
  std::vector<std::string> names_;  // by label
  boost::unordered_flat_map<std::string, Label> labels_;
  boost::unordered_flat_map<Label, DeviceId> known_;
  // Of the siblings weighed since they were last settled.
  std::vector<Dissent> dissents_;
  boost::unordered_flat_map<Label, double> appearances_;
  std::map<std::pair<Label, Label>, double> together_;
};

}  // namespace

Aliases resolve_aliases(TraceGraph& graph, const AddressBook& book, const Draft& draft) {
  return Resolver(graph, book, draft).run();
}

IpAddress mate_of(const IpAddress& address, bool in_fours) {
  IpAddress mate = address;
  mate.octets.back() ^= in_fours ? 3 : 1;
  return mate;
}

}  // namespace fabricscope::collector
