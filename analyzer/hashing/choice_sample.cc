#include "analyzer/hashing/choice_sample.h"

#include <algorithm>
#include <tuple>

#include "analyzer/evidence/evidence.h"

namespace fabricscope::analyzer {
namespace {

struct HashedLeg {
  std::pair<PortId, PortId> nics;
  uint16_t source_port;
  LegId leg;
  uint32_t taken;
};

// Legs with the same header are one draw. So are all between two NICs, unless some such legs are
// seen to differ: a hash may leave out the ports.
void drop_repeated_headers(const FlowTable& flows, std::vector<HashedLeg>& legs) {
  std::sort(legs.begin(), legs.end(), [](const HashedLeg& a, const HashedLeg& b) {
    return std::tie(a.nics, a.source_port, a.taken) < std::tie(b.nics, b.source_port, b.taken);
  });
  legs.erase(std::unique(legs.begin(), legs.end(),
                         [](const HashedLeg& a, const HashedLeg& b) {
                           return a.nics == b.nics && a.source_port == b.source_port;
                         }),
             legs.end());
  const LegTable& table = flows.legs();
  const auto differs_from_its_like = [&](const HashedLeg& it) {
    const auto others = table.on(link_from(it.nics.first));
    return std::any_of(others.begin(), others.end(), [&](LegId other) {
      return flows.receiver(other) == it.nics.second && flows.state(other).traced_at != Time() &&
             table.routes().turn(table.path(other), table.path(it.leg)).has_value();
    });
  };
  const auto same_nics = [](const HashedLeg& a, const HashedLeg& b) { return a.nics == b.nics; };
  for (size_t at = 1; at < legs.size(); ++at) {
    if (same_nics(legs[at - 1], legs[at]) && differs_from_its_like(legs[at])) return;
  }
  legs.erase(std::unique(legs.begin(), legs.end(), same_nics), legs.end());
}

std::optional<LinkId> first_link_between(const Topology& topology, DeviceId from, DeviceId to) {
  for (const PortId port : topology.device(from).ports) {
    if (topology.owner(far_end(port)) == to) return link_from(port);
  }
  return std::nullopt;
}

// Nothing for a way round a failure, which has other groups than the topology's.
std::optional<ChoiceSample::Draw> draw_of(const Evidence& evidence, const ChoiceMap& map,
                                          const ChoiceMap::Choice& met, const HashedLeg& leg) {
  ChoiceSample::Draw draw{leg.taken, evidence.flows().state(leg.leg).traced_at};
  bool reached = false;
  bool detours = false;
  uint32_t stage = 0;
  const auto on_link = [&](LinkId link) {
    const ChoiceMap::Choice* made = map.choice_of(link);
    if (made == nullptr) return;
    detours |= std::exchange(stage, made->stage()) >= made->stage();
    reached |= made == &met;
    if (!reached) draw.earlier.push_back(link);
  };
  const Topology& topology = evidence.topology();
  evidence.legs().path(leg.leg).each_step(topology, on_link, [&](DeviceId from, DeviceId to) {
    if (const auto link = first_link_between(topology, from, to)) on_link(*link);
  });
  return detours ? std::nullopt : std::optional(std::move(draw));
}

}  // namespace

ChoiceSample::ChoiceSample(const Evidence& evidence, const ChoiceMap& map,
                           const ChoiceMap::Choice& met)
    : choice(&met), totals(met.links.size()) {
  const FlowTable& flows = evidence.flows();
  std::map<DeviceId, std::vector<LegId>> by_some_cable;
  for (const LegTable::Open& gap : evidence.legs().gaps_from(met.at)) {
    if (gap.links == 1) by_some_cable[gap.other_end].push_back(gap.leg);
    lost_from_sight += gap.links == 1 ? 0 : 1;
  }
  std::vector<HashedLeg> legs;
  const auto add = [&](std::span<const LegId> crossing, uint32_t taken) {
    for (const LegId leg : crossing) {
      prefetch(flows.flow(leg));
      prefetch(evidence.legs().path(leg));
    }
    for (const LegId leg : crossing) {
      const ProbedFlow::Leg& state = flows.state(leg);
      // A path without a source port is from forwarding tables, which do not hash.
      if (state.source_port == 0 || state.traced_at == Time() || state.contradicted) continue;
      rerouted_at = std::max(rerouted_at, state.path_since);
      legs.push_back({{flows.sender(leg), flows.receiver(leg)}, state.source_port, leg, taken});
    }
  };
  std::map<DeviceId, uint32_t> first_cables;
  for (uint32_t at = 0; at < met.links.size(); ++at) {
    const auto vague = by_some_cable.find(evidence.topology().to_device(met.links[at]));
    const bool is_vague = vague != by_some_cable.end();
    counted_as.push_back(is_vague ? first_cables.try_emplace(vague->first, at).first->second : at);
    if (is_vague && counted_as[at] == at) add(vague->second, at);
    add(evidence.legs().on(met.links[at]), counted_as[at]);
  }
  // Nobody traces a retired flow again.
  std::erase_if(legs, [&](const HashedLeg& it) {
    return flows.flow(it.leg).retired() && flows.state(it.leg).traced_at < rerouted_at;
  });
  drop_repeated_headers(flows, legs);

  draws.reserve(legs.size());
  for (const HashedLeg& it : legs) {
    auto draw = draw_of(evidence, map, met, it);
    if (!draw) continue;
    ++totals[it.taken];
    draws.push_back(std::move(*draw));
  }
}

uint32_t ChoiceSample::links_taken(const LinkCounts& counts) const {
  return static_cast<uint32_t>(std::count_if(counted_as.begin(), counted_as.end(),
                                             [&](uint32_t it) { return counts[it] > 0; }));
}

}  // namespace fabricscope::analyzer
