#include "analyzer/job_paths/link_survey.h"

#include <algorithm>
#include <set>

#include "analyzer/probing/loss_limits.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr double kProbesWantedOnALink = 3000;
constexpr double kSeldomMissed = 0.05;
constexpr size_t kMostLossyLinksCounted = 64;
constexpr size_t kMostStrayLosses = 2;
// A glance at this many takes as long as a look at one.
constexpr size_t kLinksToALossyFlow = 3;
constexpr size_t kWorkOfATally = 40;
constexpr size_t kWorkOfAChance = 10;
// Loss in fewer spells than this may be passing.
constexpr size_t kFewestClumps = 4;

// A link has a queue if this many of its flows, and this share of them, are held up.
constexpr size_t kFewestHeldUp = 3;
constexpr double kShareHeldUp = 0.75;
// A flow that is too new to have a baseline is held up if it is this far behind the faster ones.
constexpr double kTimesTheUsual = 10;
constexpr double kLeastHoldUpNs = 500'000;
constexpr Duration kRoundTripFreshFor = 15s;

class LinkSurveyor {
 public:
  explicit LinkSurveyor(const SurveyScope& scope)
      : evidence_(scope.evidence),
        flows_(evidence_.flows()),
        job_(scope.job),
        footprint_(scope.footprint),
        window_(scope.window),
        background_(scope.background),
        faults_(scope.faults) {}

  LinkSurvey run(std::span<const LinkId> links, size_t most_counted) {
    survey_.links = static_cast<uint32_t>(links.size());
    if (links.size() > kLinksToALossyFlow * flows_.losses().size()) count_losses_by_link();
    // Odd, so that it takes both directions of cables.
    const size_t stride = ((links.size() - 1) / most_counted + 1) | 1U;
    for (size_t at = 0; at < links.size(); ++at) {
      if (at % stride == 0) {
        count(links[at]);
      } else {
        glance_at(links[at]);
      }
    }
    sum_up();
    name_unprobed();
    return std::move(survey_);
  }

  LinkSurvey run_in_full(std::span<const LinkId> links, size_t most_counted) {
    follows_flows_ = true;
    survey_ = run(links, most_counted);
    find_queue();
    return std::move(survey_);
  }

  LinkSurvey review(const LinkSurvey& earlier) {
    survey_.links = earlier.links;
    if (earlier.lossy_link) note_loss(*earlier.lossy_link, read(*earlier.lossy_link));
    for (const PortId nic : job_.nics) {
      glance_at(link_from(nic));
      glance_at(link_into(nic));
    }
    for (const LinkId link : evidence_.hot_places().links()) {
      if (chance_of(link) > 0) glance_at(link);
    }
    // Only counting tells whether loss that was in no one place has ended.
    if (survey_.loss.empty() && !earlier.lossy_link) survey_.loss = earlier.loss;
    name_unprobed();
    return std::move(survey_);
  }

 private:
  struct Reading {
    Tally tally;        // of the legs that are known to cross it
    Tally possible;     // of the others, by their shares
    double missed = 1;  // the chance that none of those others does
    double crossings = 0;
    std::vector<FlowSlot> slots;  // that are known to cross it, and still probed
  };

  bool is_left_out(LegId leg) const {
    return flows_.may_be_lossy(leg) &&
           faults_.greatest_share(evidence_.routes(), flows_.legs().path(leg)) > 0;
  }

  double chance_of(LinkId link) {
    survey_.work += kWorkOfAChance;
    return footprint_.chance_of(evidence_.routes(), Component::link(link));
  }

  // When they were sent, in order, on the legs that are known to cross it.
  std::vector<Time> losses_on(LinkId link) const {
    std::vector<Time> losses;
    for (const LegId leg : flows_.legs().on(link)) {
      if (!flows_.may_be_lossy(leg) || is_left_out(leg)) continue;
      flows_.each_loss(leg, [&](const Loss& it) {
        if (window_.contains(it.sent_at)) losses.push_back(it.sent_at);
      });
    }
    std::sort(losses.begin(), losses.end());
    return losses;
  }

  // Of the thousands of links that a job only may take, one has a passing clump most minutes.
  bool concerns_the_job(LinkId link, const std::vector<Time>& losses) {
    size_t clumps = 0;
    for (auto next = losses.begin(); next != losses.end(); ++clumps)
      next = std::upper_bound(next, losses.end(), *next + HotPlaces::kClumpPause);
    return clumps >= kFewestClumps || chance_of(link) >= kLikelyInTheWay;
  }

  // Going through the lossy flows once is then quicker than through the legs of every link.
  void count_losses_by_link() {
    most_lost_.resize(evidence_.topology().link_count());
    for (const auto& [slot, losses] : flows_.losses()) {
      std::array<size_t, 2> lost{};  // by direction
      for (const Loss& it : losses.all()) {
        if (it.direction && window_.contains(it.sent_at)) ++lost[index(*it.direction)];
      }
      for (const Direction direction : kDirections) {
        if (lost[index(direction)] == 0) continue;
        flows_.legs().path(leg_of(slot, direction)).each_link([&](LinkId link) {
          uint8_t& sum = most_lost_[index(link)];
          sum = static_cast<uint8_t>(std::min(sum + lost[index(direction)], kMostStrayLosses + 1));
        });
      }
    }
  }

  void glance_at(LinkId link) {
    const size_t legs = flows_.legs().on(link).size();
    survey_.work += legs / 4 + 1;
    survey_.covered += legs == 0 ? 0 : 1;
    if (legs == 0) note_unprobed(link);
    if (lossy_ == kMostLossyLinksCounted) return;
    if (!most_lost_.empty() && most_lost_[index(link)] <= kMostStrayLosses) return;
    const std::vector<Time> losses = losses_on(link);
    if (losses.size() <= kMostStrayLosses || !concerns_the_job(link, losses)) return;
    ++lossy_;
    note_loss(link, read(link));
  }

  const Tally& tally_of(LegId leg) {
    const auto [entry, fresh] = tallies_.try_emplace(leg);
    if (fresh && !is_left_out(leg)) {
      entry->second = flows_.tally(leg, window_);
      survey_.probes += entry->second;
      crossings_counted_ += entry->second.sent * flows_.legs().path(leg).length();
    }
    survey_.work += fresh ? kWorkOfATally : 1;
    return entry->second;
  }

  Reading read(LinkId link) {
    // Thousands of legs may each have a small share in a link. Some of them give a lower bound.
    constexpr size_t kMostLegsRead = 256;
    const LegTable& table = flows_.legs();
    Reading reading;
    crossings_.clear();
    for (const LegId leg : table.on(link)) crossings_.push_back({leg, 1});
    survey_.work += crossings_.size();
    add_to(reading, crossings_);
    // In a large fabric the few that are untraced take longer to find than the rest to count.
    if (table.is_large() && !evidence_.last_tick().sprayed() &&
        reading.tally.sent >= LinkSurvey::kFewestProbes)
      return reading;
    const size_t certain = crossings_.size();
    crossings_.clear();
    table.add_crossings(link, crossings_);
    survey_.work += crossings_.size() - certain;
    crossings_.resize(std::min(crossings_.size(), std::max(kMostLegsRead, certain)));
    add_to(reading, std::span(crossings_).subspan(certain));
    return reading;
  }

  void add_to(Reading& reading, std::span<const Crossing> legs) {
    flows_.prefetch_tallies(legs, window_);
    for (const Crossing& it : legs) {
      const Tally& own = tally_of(it.leg);
      const Tally part{own.sent * it.share, own.lost * it.share};
      if (it.share < 1 && !evidence_.last_tick().sprayed()) {
        reading.possible += part;
        reading.missed *= own.sent >= 1 ? 1 - it.share : 1;
        continue;
      }
      reading.tally += part;
      reading.crossings += part.sent * flows_.legs().path(it.leg).length();
      if (follows_flows_ && !flows_.flow(it.leg).retired())
        reading.slots.push_back(slot_of(it.leg));
    }
  }

  void count(LinkId link) {
    Reading reading = read(link);
    ++survey_.counted;
    if (reading.tally.lost > 0 && concerns_the_job(link, losses_on(link))) note_loss(link, reading);
    if (reading.tally.sent >= LinkSurvey::kFewestProbes) {
      ++survey_.covered;
      ++survey_.counted_covered;
      limits_.push_back(upper_limit(reading.tally));
    } else if (reading.missed <= kSeldomMissed &&
               reading.possible.sent >= LinkSurvey::kFewestProbes) {
      ++survey_.counted_likely;
    } else {
      note_unprobed(link);
    }
    if (!follows_flows_) return;
    if (reading.tally.sent < kProbesWantedOnALink) want_one_of(reading.slots);
    flows_across_.emplace_back(link, std::move(reading.slots));
  }

  void note_unprobed(LinkId link) {
    for (const PortId end : {from_port(link), to_port(link)}) {
      if (job_.has_nic(end)) unprobed_.insert(end);
    }
  }

  void note_loss(LinkId link, const Reading& reading) {
    if (!is_notable_loss(reading.tally, reading.crossings, background_, survey_.links) ||
        reading.tally.ratio() <= worst_ratio_)
      return;
    worst_ratio_ = reading.tally.ratio();
    survey_.lossy_link = link;
    survey_.loss = fmt::format("{} of {} across {} were lost, there or elsewhere on their way.",
                               format_count(reading.tally.whole_lost()),
                               count_of(reading.tally.whole_sent(), "probe"),
                               evidence_.topology().link_name(link));
  }

  // One that is wanted already if there is one, or else one that keeps most to the job's own NICs.
  void want_one_of(const std::vector<FlowSlot>& slots) {
    const auto merit = [&](FlowSlot slot) {
      const ProbedFlow& flow = flows_.flow(slot);
      return std::tuple(evidence_.is_attended(flow.src()) && evidence_.is_attended(flow.dst()),
                        wanted_.contains(slot), job_.has_nic(flow.src()), job_.has_nic(flow.dst()));
    };
    const auto best = std::max_element(slots.begin(), slots.end(),
                                       [&](FlowSlot a, FlowSlot b) { return merit(a) < merit(b); });
    if (best != slots.end()) wanted_.insert(*best);
  }

  void sum_up() {
    if (survey_.loss.empty() && is_notable_loss(survey_.probes, crossings_counted_, background_)) {
      survey_.loss = fmt::format("{} of {} across its links were lost, in no one place.",
                                 format_count(survey_.probes.whole_lost()),
                                 count_of(survey_.probes.whole_sent(), "probe"));
    }
    std::sort(limits_.begin(), limits_.end());
    if (!limits_.empty()) {
      survey_.worst_limit = limits_.back();
      survey_.median_limit = limits_[limits_.size() / 2];
    }
    survey_.wanted.assign(wanted_.begin(), wanted_.end());
  }

  void name_unprobed() {
    for (const PortId nic : job_.nics) {
      if (!evidence_.nic(nic).open) unprobed_.insert(nic);
    }
    for (const PortId nic : unprobed_)
      survey_.unprobed_nics.push_back(evidence_.topology().port_name(nic));
  }

  // User-space timestamps would count a busy host as a queue.
  const RoundTrip* round_trip_of(FlowSlot slot) const {
    const HostProbes::Current* current = flows_.current(slot);
    if (current == nullptr || current->round_trip.latest_ns() == 0 ||
        current->delivered_at < window_.to - kRoundTripFreshFor)
      return nullptr;
    for (const PortId nic : flows_.flow(slot).senders) {
      if (evidence_.nic(nic).timestamps <= wire::NicReport::TIMESTAMPS_USER) return nullptr;
    }
    return &current->round_trip;
  }

  void find_queue() {
    std::map<FlowSlot, const RoundTrip*> trips;
    std::vector<double> all_ns;
    for (const auto& [link, slots] : flows_across_) {
      for (const FlowSlot slot : slots) {
        const auto [entry, fresh] = trips.try_emplace(slot);
        if (fresh) entry->second = round_trip_of(slot);
        if (fresh && entry->second != nullptr) all_ns.push_back(entry->second->latest_ns());
      }
    }
    if (all_ns.empty()) return;
    std::sort(all_ns.begin(), all_ns.end());
    const double usual_ns = all_ns[all_ns.size() / 4];
    size_t most_held = kFewestHeldUp - 1;
    for (const auto& [link, slots] : flows_across_) {
      const auto [held_ns, timed] = held_up(slots, trips, usual_ns);
      if (held_ns.size() <= most_held ||
          static_cast<double>(held_ns.size()) < kShareHeldUp * static_cast<double>(timed))
        continue;
      most_held = held_ns.size();
      survey_.queue = fmt::format(
          "Probes queue across {}: {} of {} take {:.0f} us there and back, where others take "
          "{:.0f} us.",
          evidence_.topology().link_name(link), most_held, count_of(timed, "flow"),
          held_ns[most_held / 2] / 1000, usual_ns / 1000);
    }
  }

  // The round trips of those that are held up, in order, and how many are timed.
  static std::pair<std::vector<double>, size_t> held_up(
      const std::vector<FlowSlot>& slots, const std::map<FlowSlot, const RoundTrip*>& trips,
      double usual_ns) {
    std::vector<double> held_ns;
    size_t timed = 0;
    for (const FlowSlot slot : slots) {
      const RoundTrip* trip = trips.at(slot);
      if (trip == nullptr) continue;
      ++timed;
      // A baseline alone would not do: a busy machine slows every flow alike.
      const double ns = trip->latest_ns();
      if ((trip->slow() && ns > 2 * usual_ns) || ns > kTimesTheUsual * usual_ns + kLeastHoldUpNs)
        held_ns.push_back(ns);
    }
    std::sort(held_ns.begin(), held_ns.end());
    return {std::move(held_ns), timed};
  }

  const Evidence& evidence_;
  const FlowTable& flows_;
  const JobConnections& job_;
  const Footprint& footprint_;
  Interval window_;
  double background_;
  const ComponentSet& faults_;
  LinkSurvey survey_;
  bool follows_flows_ = false;
  boost::unordered_flat_map<LegId, Tally> tallies_;
  double crossings_counted_ = 0;     // by the probes of those
  std::vector<Crossing> crossings_;  // kept for its memory
  std::vector<std::pair<LinkId, std::vector<FlowSlot>>> flows_across_;
  std::vector<uint8_t> most_lost_;  // by link, up to one more than are stray; or empty
  std::vector<double> limits_;
  std::set<PortId> unprobed_;
  std::set<FlowSlot> wanted_;
  double worst_ratio_ = 0;
  size_t lossy_ = 0;  // links that were read for their loss
};

}  // namespace

LinkSurvey survey_links(const SurveyScope& scope, std::span<const LinkId> links,
                        size_t most_counted) {
  if (links.empty()) return {};
  return LinkSurveyor(scope).run_in_full(links, most_counted);
}

LinkSurvey survey_coverage(const SurveyScope& scope, std::span<const LinkId> links,
                           size_t most_counted) {
  if (links.empty()) return {};
  return LinkSurveyor(scope).run(links, most_counted);
}

LinkSurvey review_links(const SurveyScope& scope, const LinkSurvey& earlier) {
  if (earlier.links == 0) return {};
  return LinkSurveyor(scope).review(earlier);
}

}  // namespace fabricscope::analyzer
