#include "collector/planning/class_planner.h"

#include <algorithm>
#include <cmath>

namespace fabricscope::collector {

ClassPlanner::ClassPlanner(const NicPool& pool, FlowTable& table, Random& random, Goal goal,
                           const PlannerOptions& options)
    : pool_(pool),
      topology_(pool.topology()),
      table_(table),
      random_(random),
      goal_(goal),
      options_(options),
      proposals_(topology_.link_count()) {}

bool ClassPlanner::takes_part(PortId nic) const {
  return pool_.has(nic) && pool_.can_use(nic, goal_.class_index);
}

std::vector<Planned*> ClassPlanner::routine(const std::vector<FlowTable::End>& ends) const {
  std::vector<Planned*> flows;
  flows.reserve(ends.size());
  for (const FlowTable::End& end : ends) {
    if (end.class_index == goal_.class_index && !end.temporary) flows.push_back(end.planned);
  }
  return flows;
}

bool ClassPlanner::is_spare(Time now, const Planned& planned) const {
  return !is_witness(now, planned, options_) && !cover().needs(planned.flow, goal_.legs_per_link);
}

void ClassPlanner::trim(Time now) {
  for (const PortId nic : topology_.nics()) {
    if (count(nic).probed <= goal_.flows_per_nic) continue;
    std::vector<Planned*> settled = routine(table_.flows_from(nic));
    std::erase_if(settled, [](const Planned* it) { return it->awaited; });
    size_t left = settled.size();
    for (auto it = settled.rbegin(); it != settled.rend() && left > goal_.flows_per_nic; ++it) {
      if (!is_spare(now, **it)) continue;
      table_.retire((*it)->flow.id);
      --left;
    }
  }
}

// For each link between switches, the legs that rotation must leave it.
std::vector<uint32_t> ClassPlanner::fewest_legs() const {
  struct Mean {
    double legs = 0;
    double links = 0;
  };
  const size_t tiers = pool_.tiers().top() + 1;
  std::vector<Mean> means(tiers * tiers);
  const auto mean_for = [&](LinkId link) -> Mean& {
    return means[pool_.tiers().of(topology_.from_device(link)) * tiers +
                 pool_.tiers().of(topology_.to_device(link))];
  };
  const auto counts = [&](LinkId link) {
    return cover().legs(link) > 0 && pool_.tiers().of(topology_.from_device(link)) > 0 &&
           pool_.tiers().of(topology_.to_device(link)) > 0;
  };
  std::vector<uint32_t> fewest(topology_.link_count());
  for (uint32_t id = 0; id < fewest.size(); ++id) {
    if (!counts(LinkId{id})) continue;
    mean_for(LinkId{id}).legs += cover().legs(LinkId{id});
    ++mean_for(LinkId{id}).links;
  }
  for (uint32_t id = 0; id < fewest.size(); ++id) {
    if (!counts(LinkId{id})) continue;
    const Mean& mean = mean_for(LinkId{id});
    fewest[id] =
        static_cast<uint32_t>(std::lround(options_.thinnest_share * mean.legs / mean.links));
  }
  return fewest;
}

void ClassPlanner::rotate(Time now) {
  const std::vector<uint32_t> fewest = fewest_legs();
  const auto holds_a_link_up = [&](const Flow& flow) {
    bool holds = false;
    for (const Leg& leg : flow.legs) {
      leg.traced().each_link(
          [&](LinkId link) { holds |= cover().legs(link) <= fewest[index(link)]; });
    }
    return holds;
  };
  // Each NIC gives up its own oldest flows, so that none loses many at once.
  for (const PortId nic : topology_.nics()) {
    const double share = options_.rotation_share * count(nic).probed;
    auto quota = static_cast<size_t>(share + std::uniform_real_distribution()(random_));
    for (const Planned* planned : routine(table_.flows_from(nic))) {
      if (quota == 0 || holds_a_link_up(planned->flow) || !is_spare(now, *planned)) continue;
      table_.retire(planned->flow.id);
      --quota;
    }
  }
}

void ClassPlanner::fill(Time now) {
  std::vector<PortId> short_of_flows;
  for (const PortId nic : topology_.nics()) {
    if (count(nic).probed < goal_.flows_per_nic && takes_part(nic)) short_of_flows.push_back(nic);
  }
  // The last to choose have the fewest peers left, and should not all be of one host or leaf.
  std::shuffle(short_of_flows.begin(), short_of_flows.end(), random_);
  PeerChooser chooser(pool_, table_, goal_.class_index, goal_.flows_per_nic, options_.local_one_in);
  // One flow for each NIC in turn, for the same reason.
  while (!short_of_flows.empty()) {
    std::erase_if(short_of_flows, [&](PortId nic) {
      const auto peer = chooser.choose(nic, random_);
      if (peer) table_.propose(now, nic, *peer, goal_.class_index, random_);
      return !peer || count(nic).probed >= goal_.flows_per_nic;
    });
  }
  for (const PortId nic : topology_.nics()) {
    if (count(nic).answered > goal_.flows_per_nic) rebalance(now, nic, chooser);
  }
}

// The first agents to start have only each other to probe. Later ones take over their share.
void ClassPlanner::rebalance(Time now, PortId nic, PeerChooser& chooser) {
  if (!chooser.has_room_beside(nic)) return;
  std::vector<Planned*> newest_first = routine(table_.flows_to(nic));
  std::reverse(newest_first.begin(), newest_first.end());
  for (const Planned* planned : newest_first) {
    if (count(nic).answered <= goal_.flows_per_nic) return;
    const PortId src = planned->flow.src();
    if (!is_spare(now, *planned)) continue;
    const auto peer = chooser.choose(src, random_);
    if (!peer || chooser.is_full(*peer)) continue;
    table_.retire(planned->flow.id);
    table_.propose(now, src, *peer, goal_.class_index, random_);
  }
}

void ClassPlanner::top_up(Time now) {
  uint32_t proposed = 0;
  for (size_t seen = 0; seen < proposals_.size() && proposed < options_.most_proposals_at_once;
       ++seen) {
    const LinkId link{next_link_};
    next_link_ = (next_link_ + 1) % topology_.link_count();
    Proposals& proposals = proposals_[index(link)];
    if (cover().legs(link) >= goal_.legs_per_link && !cover().has_twin(link)) {
      proposals = {};
      continue;
    }
    if (now < proposals.next) continue;
    const int slow =
        std::clamp(static_cast<int>(++proposals.count - options_.quick_proposals), 0, 16);
    proposals.next =
        now + std::min(options_.first_proposal_gap * (1 << slow), options_.last_proposal_gap);
    propose_across(now, link);
    ++proposed;
  }
}

// Without a source port there is no trace, and so no telling whether a proposal helped, unless
// forwarding tables give the paths. They give every flow between two NICs the same ones.
bool ClassPlanner::may_help(PortId nic, PortId peer) const {
  if (!pool_.can_send_from(nic, 0)) return true;
  bool paths_known = false;
  for (const auto* ends : {&table_.flows_from(nic), &table_.flows_to(nic)}) {
    for (const FlowTable::End& end : *ends) {
      if (end.peer == peer && !end.temporary) return false;
      paths_known |= end.planned->switches > 1 && end.planned->flow.legs[0].traced().exact();
    }
  }
  return paths_known;
}

void ClassPlanner::propose_across(Time now, LinkId link) {
  const auto pair = pool_.pair_across(link, random_);
  if (!pair || !takes_part(pair->first) || !may_help(pair->first, pair->second)) return;
  // Either end can do the probing, since answers cross the link as well as probes do.
  auto [src, dst] = *pair;
  if (count(src).probed > count(dst).probed) std::swap(src, dst);
  const uint32_t most = goal_.flows_per_nic * options_.most_flows_factor;
  if (count(src).probed < most && count(dst).answered < most) {
    table_.propose(now, src, dst, goal_.class_index, random_);
  }
}

}  // namespace fabricscope::collector
