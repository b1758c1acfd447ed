#include "analyzer/localize/dossier.h"

#include <algorithm>

namespace fabricscope::analyzer {
namespace {

constexpr size_t kMostRivals = 8;
constexpr size_t kParallelLinksShown = 2;
constexpr size_t kMostLegsCounted = 512;
constexpr double kLeastRelativeShare = 0.25;

// The opposite and the parallel links first, then what the contest found nearest.
std::vector<Component> questions_about(const Topology& topology, const Fault& fault) {
  std::vector<Component> others;
  if (fault.likeliest().kind == Component::Kind::kLink) {
    const LinkId link{fault.likeliest().id};
    others.push_back(Component::link(opposite(link)));
    for (const PortId port : topology.device(topology.from_device(link)).ports) {
      if (topology.to_device(link_from(port)) == topology.to_device(link) &&
          link_from(port) != link && others.size() <= kParallelLinksShown) {
        others.push_back(Component::link(link_from(port)));
      }
    }
  }
  for (const Component& it : fault.near_misses) {
    if (it != fault.likeliest() && std::count(others.begin(), others.end(), it) == 0) {
      others.push_back(it);
    }
  }
  others.resize(std::min(others.size(), kMostRivals));
  return others;
}

}  // namespace

std::vector<LegId> Dossier::lossy() const {
  std::vector<LegId> legs;
  for (const Witness& it : witnesses) {
    if (it.counts.lost > 0) legs.push_back(it.leg);
  }
  return legs;
}

bool is_on_many(const LegTable& table, const Component& component, std::span<const LegId> legs) {
  const auto crossing = std::count_if(legs.begin(), legs.end(), [&](LegId leg) {
    return component.share(table.routes(), table.path(leg)) == 1;
  });
  return crossing > 0 && 10 * crossing >= std::ssize(legs);
}

Dossier::Pool Dossier::pool(const LegTable& legs) const {
  double lost = 0;
  double lost_share = 0;
  for (const Witness& it : witnesses) {
    lost += it.counts.lost;
    lost_share += it.counts.lost * it.share;
  }
  Pool pool;
  for (const Witness& it : witnesses) {
    if (it.share * lost < kLeastRelativeShare * lost_share) continue;
    pool.legs.push_back(it.leg);
    pool.counts += it.counts;
    pool.share += it.counts.sent * it.share;
    pool.links += it.counts.sent * legs.path(it.leg).length();
  }
  if (pool.counts.sent > 0) {
    pool.share /= pool.counts.sent;
    pool.links /= pool.counts.sent;
  }
  return pool;
}

std::vector<Dossier::Witness> witnesses_to(const Observations& observations,
                                           const Component& component) {
  std::vector<Dossier::Witness> witnesses;
  for (const Crossing& it : component.crossings(observations.legs())) {
    const Tally counts = observations.tally(it.leg);
    if (counts.sent > 0) witnesses.push_back({it.leg, it.share, counts});
  }
  std::sort(witnesses.begin(), witnesses.end(), [](const auto& a, const auto& b) {
    return std::tie(b.counts.lost, a.leg) < std::tie(a.counts.lost, b.leg);
  });
  return witnesses;
}

void add_alternatives(const Observations& observations, Dossier& dossier) {
  const LegTable& legs = observations.legs();
  for (const Component& other : questions_about(legs.topology(), dossier.fault)) {
    Dossier::Alternative& alternative =
        dossier.alternatives.emplace_back(Dossier::Alternative{other});
    for (const Dossier::Witness& it : dossier.witnesses) {
      if (it.counts.lost == 0) break;
      if (other.share(legs.routes(), legs.path(it.leg)) == 0) {
        alternative.lost_elsewhere += it.counts.lost;
      }
    }
    if (other.is_device() && legs.arrivals(DeviceId{other.id}) > kMostLegsCounted) continue;
    for (const Crossing& it : other.crossings(legs)) {
      if (it.share == 1 && dossier.likeliest().share(legs.routes(), legs.path(it.leg)) == 0) {
        alternative.apart += observations.tally(it.leg);
      }
    }
  }
}

bool join_directions(Dossier& kept, const Dossier& other) {
  const Component link = kept.likeliest();
  if (link.kind != Component::Kind::kLink ||
      other.likeliest() != Component::link(opposite(LinkId{link.id}))) {
    return false;
  }
  const Component cable = Component::cable(LinkId{link.id});
  std::vector<Candidate>& candidates = kept.fault.candidates;
  for (const Candidate& it : candidates) {
    if (it.component == cable) candidates[0].confidence += it.confidence;
  }
  std::erase_if(candidates, [&](const Candidate& it) { return it.component == cable; });
  candidates[0].component = cable;
  std::erase_if(kept.alternatives,
                [&](const auto& it) { return it.component == other.likeliest(); });
  return true;
}

}  // namespace fabricscope::analyzer
