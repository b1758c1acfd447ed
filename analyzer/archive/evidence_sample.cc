#include "analyzer/archive/evidence_sample.h"

#include <set>

#include "analyzer/api/ports.h"
#include "analyzer/archive/suspects.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::archive {
namespace {

using analyzer::Component;
using analyzer::LegId;

// Of the flows across the suspects that lost probes, and as many of those that did not.
constexpr size_t kMostAcross = 384;
constexpr size_t kMostLegsLookedAt = 8192;
constexpr size_t kMostNeighbours = 1024;
constexpr size_t kMostNeighboursOnALink = 24;
constexpr size_t kFewestNeighboursOnALink = 2;
constexpr size_t kMostAlternatives = 32;
constexpr size_t kMostCables = 4;

template <class T>
std::vector<T> evenly_spread(std::vector<T> all, size_t most) {
  if (all.size() <= most) return all;
  std::vector<T> some;
  some.reserve(most);
  for (size_t at = 0; at < most; ++at) some.push_back(all[at * all.size() / most]);
  return some;
}

class EvidenceSampler {
 public:
  EvidenceSampler(const analyzer::Engine& engine, const api::Incident& incident,
                  std::vector<Component> places)
      : evidence_(engine.evidence()),
        topology_(evidence_.topology()),
        flows_(evidence_.flows()),
        places_(std::move(places)),
        other_faults_(places_of_loss(engine, incident.id())) {
    // Its times are in whole seconds.
    interval_.to = std::min(evidence_.now(), from_timestamp(incident.last_seen_at()) + 1s);
    interval_.from = std::max(evidence_.window().from,
                              std::min(from_timestamp(incident.opened_at()), interval_.to - 1s));
    for (const Component& it : places_) suspects_.add(it);
    kept_.set_incident(incident.id());
    kept_.set_kind(incident.kind());
    kept_.set_suspect(incident.suspects(0).name());
    kept_.set_topology(topology_version_text(evidence_.topology_version()));
    *kept_.mutable_from() = to_timestamp(interval_.from);
    *kept_.mutable_to() = to_timestamp(interval_.to);
  }

  api::KeptEvidence run() && {
    add_neighbours(add_flows_across());
    add_cables();
    return std::move(kept_);
  }

 private:
  struct Counted {
    LegId leg;
    analyzer::Tally tally;
  };

  // Nothing for a leg with no probes, or whose losses may be another incident's.
  std::optional<Counted> count(LegId leg) const {
    const analyzer::Tally tally = flows_.tally(leg, interval_);
    if (tally.whole_sent() == 0 ||
        (tally.lost > 0 &&
         other_faults_.greatest_share(evidence_.routes(), flows_.legs().path(leg)) == 1))
      return std::nullopt;
    return Counted{leg, tally};
  }

  // The format has no way to tell a gap of more than one link among known ones.
  void name_path(LegId leg, api::KeptFlow& flow) const {
    bool is_told = true;
    flows_.legs().path(leg).each_step(
        topology_, [&](LinkId link) { flow.add_path(topology_.port_name(from_port(link))); },
        [&](DeviceId from, DeviceId to) {
          flow.add_path(topology_.device(from).name);
          is_told &= evidence_.routes().distance(from, to) == 1;
        });
    flow.add_path(flow.dst());
    if (!is_told) flow.clear_path();
  }

  void add_flow(const Counted& it, const char* role) {
    api::KeptFlow& flow = *kept_.add_flows();
    flow.set_src(topology_.port_name(flows_.sender(it.leg)));
    flow.set_dst(topology_.port_name(flows_.receiver(it.leg)));
    name_path(it.leg, flow);
    flow.set_sent(it.tally.whole_sent());
    flow.set_lost(it.tally.whole_lost());
    flow.set_role(role);
    const analyzer::HostProbes::Current* current = flows_.current(slot_of(it.leg));
    if (current == nullptr || current->delivered_at < interval_.from) return;
    const analyzer::RoundTrip& timed = current->round_trip;
    if (timed.latest_ns() > 0) flow.set_round_trip_us(round_to_digits(timed.latest_ns() * 1e-3, 3));
    if (timed.learned())
      flow.set_usual_round_trip_us(round_to_digits(timed.baseline_ns() * 1e-3, 3));
  }

  // Returns those that tell of the fault: the lossy ones, or all if none is.
  std::vector<Counted> add_flows_across() {
    std::vector<LegId> legs;
    for (const Component& place : places_) {
      for (const analyzer::Crossing& it : place.crossings(flows_.legs())) legs.push_back(it.leg);
    }
    std::ranges::sort(legs);
    legs.erase(std::unique(legs.begin(), legs.end()), legs.end());
    std::array<std::vector<Counted>, 2> by_loss;
    for (const LegId leg : evenly_spread(legs, kMostLegsLookedAt)) {
      if (const auto it = count(leg)) by_loss[it->tally.lost > 0 ? 0 : 1].push_back(*it);
    }
    size_t left_out = legs.size() - std::min(legs.size(), kMostLegsLookedAt);
    for (std::vector<Counted>& group : by_loss) {
      left_out += group.size() - std::min(group.size(), kMostAcross);
      group = evenly_spread(std::move(group), kMostAcross);
      std::ranges::stable_sort(group, std::greater(),
                               [](const Counted& it) { return it.tally.lost; });
      for (const Counted& it : group) add_flow(it, "suspect");
    }
    kept_.set_flows_left_out(static_cast<uint32_t>(left_out));
    return by_loss[by_loss[0].empty() ? 1 : 0];
  }

  // The links that could be blamed in the suspects' place, with how many of those legs cross each.
  std::vector<std::pair<LinkId, uint32_t>> alternatives_on(const std::vector<Counted>& legs) const {
    std::map<LinkId, uint32_t> shared;
    for (const Counted& it : legs) {
      flows_.legs().path(it.leg).each_link([&](LinkId link) {
        const auto has_it = [&](const Component& place) { return place.has_link(topology_, link); };
        if (std::ranges::none_of(places_, has_it)) ++shared[link];
      });
    }
    std::vector<std::pair<LinkId, uint32_t>> links(shared.begin(), shared.end());
    std::ranges::stable_sort(links, std::greater(), [](const auto& it) { return it.second; });
    // It tells one direction from a whole cable.
    if (places_[0].kind == Component::Kind::kLink)
      links.emplace(links.begin(), opposite(LinkId{places_[0].id}), 0);
    return links;
  }

  void add_neighbours(const std::vector<Counted>& across) {
    const auto links = alternatives_on(across);
    const size_t each = std::clamp(kMostNeighbours / std::max<size_t>(links.size(), 1),
                                   kFewestNeighboursOnALink, kMostNeighboursOnALink);
    std::set<LegId> taken;
    for (const auto& [link, shared_by] : links) {
      const bool is_listed = static_cast<size_t>(kept_.alternatives_size()) < kMostAlternatives;
      size_t found = 0;
      analyzer::Tally sum;
      for (const LegId leg : flows_.legs().on(link)) {
        if (found == (is_listed ? kMostNeighboursOnALink : each) || taken.size() == kMostNeighbours)
          break;
        if (suspects_.greatest_share(evidence_.routes(), flows_.legs().path(leg)) > 0) continue;
        const auto it = count(leg);
        if (!it) continue;
        ++found;
        sum += it->tally;
        if (taken.insert(leg).second) add_flow(*it, "neighbour");
      }
      if (!is_listed) continue;
      api::KeptAlternative& alternative = *kept_.add_alternatives();
      alternative.set_link(topology_.link_name(link));
      alternative.set_lossy_flows(across.empty() || across[0].tally.lost == 0 ? 0 : shared_by);
      alternative.set_neighbours(static_cast<uint32_t>(found));
      alternative.set_sent(sum.whole_sent());
      alternative.set_lost(sum.whole_lost());
    }
  }

  bool shows_trouble(PortId port) const {
    using Sign = analyzer::PortTable::Sign;
    return std::ranges::any_of(
        std::array{Sign::kErrors, Sign::kLinkDowns, Sign::kDiscards, Sign::kPauses, Sign::kRetries},
        [&](Sign sign) { return evidence_.ports().showing(sign).contains(port); });
  }

  void add_cables() {
    std::set<uint32_t> cables;
    for (const Component& place : places_) {
      for (const PortId port : place.ports(topology_)) {
        if (cables.size() == kMostCables) return;
        const bool is_read = evidence_.ports().find(port) != nullptr ||
                             evidence_.ports().find(far_end(port)) != nullptr;
        if (!is_read ||
            (place.is_device() && !shows_trouble(port) && !shows_trouble(far_end(port))) ||
            !cables.insert(number(port) / 2).second)
          continue;
        if (auto view = describe_port(evidence_, {}, topology_.port_name(port)))
          *kept_.add_cables() = std::move(*view);
      }
    }
  }

  const analyzer::Evidence& evidence_;
  const Topology& topology_;
  const analyzer::FlowTable& flows_;
  std::vector<Component> places_;
  analyzer::ComponentSet suspects_;
  analyzer::ComponentSet other_faults_;
  analyzer::Interval interval_;
  api::KeptEvidence kept_;
};

}  // namespace

std::optional<api::KeptEvidence> sample_evidence(const analyzer::Engine& engine,
                                                 const api::Incident& incident) {
  auto places = likely_places(engine.evidence().topology(), incident);
  if (places.empty() || from_timestamp(incident.last_seen_at()) < engine.evidence().window().from)
    return std::nullopt;
  return EvidenceSampler(engine, incident, std::move(places)).run();
}

uint64_t losses_in(const api::KeptEvidence& kept) {
  uint64_t lost = 0;
  for (const api::KeptFlow& it : kept.flows()) lost += it.role() == "suspect" ? it.lost() : 0;
  return lost;
}

}  // namespace fabricscope::archive
