#include "analyzer/localize/localizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

namespace fabricscope::analyzer {
namespace {

// A candidate this many nats behind the best has a confidence below one in 100,000.
constexpr double kNegligible = 11.5;
// Entrants are drawn from the paths of this many lossy legs, one bit each.
constexpr size_t kSeedsSampled = 64;
// A leg's say in who enters, in nats.
constexpr double kMostSay = 10;
// Clean legs can only lower a gain, so a sample of a switch's thousands usually dismisses it. To be
// on the safe side each stands for fewer than it might, and has no more probes than the median.
struct Sampling {
  ptrdiff_t legs;
  double weight;
};
constexpr std::array<Sampling, 2> kSamplings = {{{24, 0.5}, {256, 0.9}}};
// Of entrants that the lossy legs cannot tell apart, the rest go when this many in a row have.
constexpr int kDismissalsInARow = 6;
// In a large fabric a link that a leg crosses less often than this has a hundred thousand such
// legs.
constexpr double kLeastShareWhenLarge = 1.0 / 200;
// Of the clean legs that only may cross a component, this many stand for the rest.
constexpr ptrdiff_t kMostUncertainLegs = 8192;
constexpr size_t kNearMisses = 8;
// More faulty links than this on one device are the device's fault.
constexpr size_t kMostSeparateLinks = 8;
constexpr size_t kMostHiddenLinks = 3;

class Contest {
 public:
  Contest(const Observations& observations, double background, const LocalizerOptions& options)
      : observations_(observations),
        legs_(observations.legs()),
        background_(background),
        options_(options),
        model_(background, options.model) {}

  std::optional<Fault> run(std::span<const LegId> lossy, double least_gain) {
    // The legs given may be those of several faults. The second round is about the winner's own.
    std::vector<Scored> ranked = round(lossy, 0.25, least_gain);
    if (ranked.empty()) return std::nullopt;
    const Scored first = ranked.front();
    if (const auto link = first.component.is_device() ? link_instead_of(first) : std::nullopt) {
      ranked.front().component = *link;
      links_only_ = true;
    }
    ranked = round(lossy_legs(ranked.front().component), 0.5, 0);
    if (ranked.empty() || ranked.front().fit.gain < least_gain) return std::nullopt;

    Fault fault{.gain = ranked.front().fit.gain};
    double total = 0;
    for (const Scored& it : ranked) total += std::exp(it.score - ranked.front().score);
    for (const Scored& it : ranked) {
      if (it.score < ranked.front().score - kNegligible) break;
      fault.candidates.push_back({it.component, it.fit.loss_ratio, it.fit.pattern,
                                  std::exp(it.score - ranked.front().score) / total});
    }
    fault.near_misses = std::move(best_placed_);
    return fault;
  }

 private:
  struct Scored {
    Component component;
    LossModel::Fit fit;
    double score = 0;  // the gain, with the prior
  };
  struct Entrant {
    Component component;
    uint64_t seeds = 0;  // which of the sampled legs may cross it
    double say = 0;
    size_t certain_legs = 0;
  };
  struct Seen {
    Tally tally;
    double room = 0;
  };

  Seen seen(LegId leg) {
    const auto [entry, fresh] = seen_.try_emplace(leg);
    if (fresh) {
      const Tally tally = hidden_.contains(leg) ? Tally() : observations_.tally(leg);
      entry->second = {tally, tally.lost > 0 ? model_.room(tally, legs_.path(leg).length()) : 0};
    }
    return entry->second;
  }
  double room(LegId leg) { return observations_.may_be_lossy(leg) ? seen(leg).room : 0; }

  std::vector<LegId> lossy_legs(const Component& component) {
    std::vector<LegId> lossy;
    for (const Crossing& it : component.crossings(legs_)) {
      if (room(it.leg) > 0) lossy.push_back(it.leg);
    }
    return lossy;
  }

  // Half are the most telling legs, and half are spread over the others.
  std::vector<LegId> sample(std::span<const LegId> lossy) {
    std::vector<std::pair<double, LegId>> ranked;
    for (const LegId leg : lossy) {
      if (room(leg) > 0) ranked.emplace_back(-std::min(room(leg), kMostSay), leg);
    }
    // Neighbouring ids are of one host, and a sample should not be.
    const auto scattered = [](const auto& it) {
      return std::pair(it.first, static_cast<uint32_t>(index(it.second) * 2654435761U));
    };
    std::sort(ranked.begin(), ranked.end(),
              [&](const auto& a, const auto& b) { return scattered(a) < scattered(b); });
    std::vector<LegId> seeds;
    const size_t half = kSeedsSampled / 2;
    for (size_t taken = 0; taken < std::min(ranked.size(), kSeedsSampled); ++taken) {
      const size_t spread = half + (taken - half) * (ranked.size() - half) / half;
      seeds.push_back(
          ranked[taken < half || ranked.size() <= kSeedsSampled ? taken : spread].second);
    }
    return seeds;
  }

  // Those that most of the seeds may cross come first, and the cheap to judge before the costly.
  std::vector<Entrant> entrants(const std::vector<LegId>& seeds) {
    const Topology& topology = legs_.topology();
    boost::unordered_flat_map<LinkId, uint64_t> by_link;
    for (size_t seed = 0; seed < seeds.size(); ++seed) {
      for (const LinkShare& it : legs_.routes().expand(legs_.path(seeds[seed])).links) {
        if (it.share >= kLeastShareWhenLarge || !legs_.is_large())
          by_link[it.link] |= uint64_t{1} << seed;
      }
    }
    std::map<Component, uint64_t> by_component;
    for (const auto& [link, mask] : by_link) {
      for (const Component& it : components_with(topology, link)) {
        if (!links_only_ || !it.is_device()) by_component[it] |= mask;
      }
    }
    std::vector<Entrant> found;
    for (const auto& [component, mask] : by_component) {
      Entrant& entrant = found.emplace_back(Entrant{component, mask});
      for (uint64_t left = mask; left != 0; left &= left - 1) {
        entrant.say += std::min(room(seeds[std::countr_zero(left)]), kMostSay);
      }
      entrant.certain_legs = component.is_device() ? legs_.arrivals(DeviceId{component.id})
                                                   : legs_.on(LinkId{component.id}).size();
    }
    const auto order = [](const Entrant& it) {
      return std::tuple(-it.say, it.seeds, it.component.kind, it.certain_legs, it.component.id);
    };
    std::sort(found.begin(), found.end(),
              [&](const Entrant& a, const Entrant& b) { return order(a) < order(b); });
    return found;
  }

  // Scores the components that lie on at least `least_share` as many of the losses as any does.
  std::vector<Scored> round(std::span<const LegId> lossy, double least_share, double least_gain) {
    std::vector<Entrant> all = entrants(sample(lossy));
    best_placed_.clear();
    for (const Entrant& it : all) {
      const Component::Kind kind = it.component.kind;
      // The cable and the NIC of a link say no more than that link does.
      if (kind == Component::Kind::kCable || kind == Component::Kind::kNic) continue;
      if (best_placed_.size() < kNearMisses) best_placed_.push_back(it.component);
    }
    const double least_say = all.empty() ? 0 : least_share * all[0].say;
    std::erase_if(all, [&](const Entrant& it) { return it.say < least_say; });
    // A switch is costly to judge in full, and quick to dismiss once a link has set the bar.
    std::stable_partition(all.begin(), all.end(), [](const Entrant& it) {
      return it.component.kind != Component::Kind::kSwitch;
    });
    std::vector<Scored> ranked;
    double best = 0;
    int dismissals = 0;
    for (size_t at = 0; at < all.size(); ++at) {
      const Component& component = all[at].component;
      const bool alike = at > 0 && all[at].seeds == all[at - 1].seeds &&
                         component.kind == all[at - 1].component.kind;
      if (!alike) dismissals = 0;
      if (dismissals >= kDismissalsInARow) continue;

      const double prior = options_.log_prior(component);
      const double bar = std::max(least_gain, best - kNegligible - prior);
      const auto fitted = fit(component, bar);
      const bool close = fitted && fitted->gain > bar;
      dismissals = close ? 0 : dismissals + 1;
      if (!close) continue;
      ranked.push_back({component, *fitted, fitted->gain + prior});
      best = std::max(best, ranked.back().score);
    }
    std::sort(ranked.begin(), ranked.end(), [](const Scored& a, const Scored& b) {
      return std::tie(b.score, a.component) < std::tie(a.score, b.component);
    });
    return ranked;
  }

  void add_row(const Crossing& it, ptrdiff_t copies, std::vector<Row>& rows) {
    const Tally tally = seen(it.leg).tally;
    if (tally.sent == 0) return;
    rows.push_back({tally, it.share, legs_.path(it.leg).length(), static_cast<uint32_t>(copies)});
  }

  std::vector<Row> with_a_sample(std::vector<Row> rows, std::span<const Crossing> clean,
                                 Sampling sampling) {
    const ptrdiff_t stride = std::ssize(clean) / sampling.legs;
    std::vector<Row> sample;
    for (ptrdiff_t at = 0; at < std::ssize(clean); at += stride) {
      add_row(clean[at], static_cast<ptrdiff_t>(sampling.weight * static_cast<double>(stride)),
              sample);
    }
    std::sort(sample.begin(), sample.end(),
              [](const Row& a, const Row& b) { return a.seen.sent < b.seen.sent; });
    for (size_t at = sample.size() / 2; at < sample.size(); ++at) {
      sample[at].seen = sample[sample.size() / 2].seen;
    }
    rows.insert(rows.end(), sample.begin(), sample.end());
    return rows;
  }

  // Nothing if the gain is all but sure to be below `bar`.
  std::optional<LossModel::Fit> fit(const Component& component, double bar) {
    if (const auto known = fits_.find(component); known != fits_.end()) return known->second;
    std::vector<Crossing> crossings = component.crossings(legs_);
    // Components that the same legs cross alike have the same fit.
    uint64_t signature = 0;
    for (const Crossing& it : crossings) {
      const uint64_t mark =
          (index(it.leg) << 32 | std::bit_cast<uint32_t>(it.share)) * 0x9e3779b97f4a7c15;
      signature += (mark ^ mark >> 29) * 0xbf58476d1ce4e5b9;
    }
    if (const auto twin = twin_fits_.find(signature); twin != twin_fits_.end()) {
      return fits_[component] = twin->second;
    }

    double limit = 0;
    const auto clean = std::partition(crossings.begin(), crossings.end(), [&](const Crossing& it) {
      limit += room(it.leg);
      return room(it.leg) > 0;
    });
    if (limit < bar) return std::nullopt;
    std::vector<Row> rows;
    std::for_each(crossings.begin(), clean, [&](const Crossing& it) { add_row(it, 1, rows); });
    const std::span<const Crossing> others(clean, crossings.end());
    for (const Sampling& it : kSamplings) {
      if (std::ssize(others) > 4 * it.legs &&
          model_.fit(with_a_sample(rows, others, it)).gain < bar)
        return std::nullopt;
    }
    const ptrdiff_t copies = 1 + std::ssize(others) / kMostUncertainLegs;
    for (ptrdiff_t at = 0; at < std::ssize(others); ++at) {
      if (others[at].share == 1) {
        add_row(others[at], 1, rows);
      } else if (at % copies == 0) {
        add_row(others[at], copies, rows);
      }
    }
    return fits_[component] = twin_fits_[signature] = model_.fit(std::move(rows));
  }

  struct Unexplained {
    LinkId link{};
    double room = 0;
    double whole_room = 0;  // with that of its explained legs
  };

  Unexplained least_explained_link(DeviceId device, const std::set<LegId>& explained) {
    Unexplained most;
    for (const PortId port : legs_.topology().device(device).ports) {
      for (const LinkId link : {link_from(port), link_into(port)}) {
        Unexplained here{link};
        for (const LegId leg : legs_.on(link)) {
          here.whole_room += room(leg);
          if (room(leg) > 0 && !explained.contains(leg)) here.room += room(leg);
        }
        if (here.room > most.room) most = here;
      }
    }
    return most;
  }

  // "Some flows through this switch" also fits a few faulty links on it, and they fit better.
  std::optional<Component> worst_of_a_few_links(const Scored& device) {
    const double penalty = std::log(legs_.topology().link_count());
    std::set<LegId> explained;
    std::optional<Component> worst;
    double total = 0;
    for (size_t count = 0; count < kMostSeparateLinks; ++count) {
      const Unexplained next = least_explained_link(DeviceId{device.component.id}, explained);
      const auto fitted = next.room > 0 ? fit(Component::link(next.link), 0) : std::nullopt;
      const double gain = fitted ? fitted->gain * next.room / next.whole_room : 0;
      if (gain <= penalty) break;
      total += worst ? gain - penalty : gain;
      if (!worst) worst = Component::link(next.link);
      explained.insert(legs_.on(next.link).begin(), legs_.on(next.link).end());
    }
    return total > device.score ? worst : std::nullopt;
  }

  // Where paths have gaps, those links are not on the device's own lists, and each takes a contest.
  std::optional<Component> worst_of_a_few_hidden_links(const Scored& device,
                                                       std::span<const LegId> lossy) {
    const double penalty = std::log(legs_.topology().link_count());
    boost::unordered_flat_set<LegId> explained;
    std::optional<Component> worst;
    double total = 0;
    for (size_t count = 0; count < kMostHiddenLinks && total <= device.score; ++count) {
      Contest rest(observations_, background_, options_);
      rest.links_only_ = true;
      rest.hidden_ = explained;
      const std::vector<Scored> ranked = rest.round(lossy, 0.5, penalty);
      if (ranked.empty()) break;
      total += worst ? ranked[0].score - penalty : ranked[0].score;
      if (!worst) worst = ranked[0].component;
      for (const LegId leg : rest.lossy_legs(ranked[0].component)) explained.insert(leg);
    }
    return total > device.score ? worst : std::nullopt;
  }

  std::optional<Component> link_instead_of(const Scored& device) {
    const std::vector<LegId> lossy = lossy_legs(device.component);
    if (!legs_.are_mostly_exact(lossy) && !legs_.is_large())
      return worst_of_a_few_hidden_links(device, lossy);
    return device.fit.pattern == LossModel::Pattern::kSomeFlows ? worst_of_a_few_links(device)
                                                                : std::nullopt;
  }

  const Observations& observations_;
  const LegTable& legs_;
  double background_;
  const LocalizerOptions& options_;
  LossModel model_;
  boost::unordered_flat_map<LegId, Seen> seen_;
  std::map<Component, LossModel::Fit> fits_;
  std::map<uint64_t, LossModel::Fit> twin_fits_;
  std::vector<Component> best_placed_;
  bool links_only_ = false;
  boost::unordered_flat_set<LegId> hidden_;
};

}  // namespace

double LocalizerOptions::log_prior(const Component& component) const {
  if (component.is_device()) return std::log(device_odds);
  if (component.kind == Component::Kind::kNic) return std::log(nic_odds);
  return component.kind == Component::Kind::kCable ? std::log(cable_odds) : 0;
}

std::optional<Fault> localize(const Observations& observations, std::span<const LegId> lossy,
                              double background, double least_gain,
                              const LocalizerOptions& options) {
  return Contest(observations, background, options).run(lossy, least_gain);
}

}  // namespace fabricscope::analyzer
