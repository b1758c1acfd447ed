#include "analyzer/localize/loss_search.h"

#include <algorithm>

#include "analyzer/localize/background.h"
#include "analyzer/localize/episode.h"
#include "analyzer/localize/screen.h"

namespace fabricscope::analyzer {
namespace {

static_assert(Evidence::kWindow / Series::kSlot + 4 < SlotMask::kSlots);

constexpr uint32_t kFewestLossySlots = 7;
// A switch has hundreds of links, and two of them often have a passing clump each.
constexpr uint32_t kDeviceSlots = 14;
// A contest among paths with gaps takes a tenth of a second in a large fabric.
constexpr int kMostLargeDevices = 2;
// Bounds a tick's work when everything is broken at once.
constexpr int kMostContests = 128;
// The first look at a place takes its lossy legs, and about this many of the others.
constexpr size_t kCleanLegsSampled = 256;
// Legs with gaps must be this many times lossier than the rest for the fault to be sought among
// all of them. They are about three times as long as those that stay under one leaf.
constexpr double kLossierInGaps = 8;

// Reports lag by up to this, so a fault last seen this much earlier than another has ended.
constexpr Duration kReportLag = 12s;
// A burst of probes may lose a clump in one slot. The background counts no more of it than this.
constexpr uint32_t kMostLossesPerSlot = 4;
// Shorter than the quiet that resolves an incident.
constexpr Duration kLongestContest = 45s;
constexpr double kHeavyLoss = 0.5;
constexpr double kFirstLookAllowance = 1.25;

// The window's lossy legs, and which of all the legs have been set aside.
struct Losses {
  Losses(const FlowTable& flows, const Series& grid)
      : is_lossy(flows.legs().size()), set_aside(flows.legs().size()) {
    for (const auto& entry : flows.losses()) {
      std::array<SlotMask, 2> slots;
      std::array<uint32_t, 2> lost{};
      const ProbedFlow& flow = flows.flow(entry.first);
      for (const Loss& loss : entry.second.all()) {
        if (!loss.direction || loss.sent_at < flow.legs[index(*loss.direction)].path_since)
          continue;
        slots[index(*loss.direction)].set(grid.slot_of(loss.sent_at));
        ++lost[index(*loss.direction)];
      }
      for (const Direction direction : kDirections) {
        if (lost[index(direction)] == 0) continue;
        const SlotMask& mask = masks.emplace_back(slots[index(direction)]);
        legs.push_back({leg_of(entry.first, direction),
                        std::min(lost[index(direction)], kMostLossesPerSlot * mask.count())});
        is_lossy[index(legs.back().leg)] = true;
      }
    }
  }

  std::vector<LossyLeg> legs;
  std::vector<SlotMask> masks;  // for each of those
  std::vector<bool> is_lossy;   // by leg
  std::vector<bool> set_aside;
};

class LiveObservations : public Observations {
 public:
  // `set_aside` may be null, to count every leg.
  LiveObservations(const FlowTable& flows, const Losses& losses, Interval interval,
                   const std::vector<bool>* set_aside)
      : flows_(flows), losses_(losses), interval_(interval), set_aside_(set_aside) {}

  const LegTable& legs() const override { return flows_.legs(); }
  Tally tally(LegId leg) const override {
    return set_aside_ != nullptr && (*set_aside_)[index(leg)] ? Tally()
                                                              : flows_.tally(leg, interval_);
  }
  bool may_be_lossy(LegId leg) const override { return losses_.is_lossy[index(leg)]; }

 private:
  const FlowTable& flows_;
  const Losses& losses_;
  Interval interval_;
  const std::vector<bool>* set_aside_;
};

// One tick's search.
class Pass {
 public:
  Pass(const Evidence& evidence, LossMap& map, const LossSearchOptions& options)
      : flows_(evidence.flows()),
        legs_(evidence.legs()),
        options_(options),
        window_{evidence.window().from, evidence.now() + Series::kSlot},
        grid_(window_),
        current_slot_(grid_.slot_of(evidence.now() - options.current_for)),
        recent_slot_(grid_.slot_of(evidence.now() - kLongestContest)),
        losses_(flows_, grid_),
        whole_window_(flows_, losses_, window_, nullptr),
        places_(map.places(legs_, losses_.legs, kFewestLossySlots)),
        totals_(flows_.totals(window_.from)),
        background_(whole_window_, losses_.legs, totals_.crossings, places_),
        background_ratio_(background_.ratio()),
        mean_links_(totals_.delivered > 0 ? totals_.crossings / totals_.delivered / 2 : 1),
        per_leg_slot_(evidence.pace() * to_seconds(Series::kSlot)),
        test_(2 * size_t{evidence.topology().link_count()}, options.test),
        first_look_(1, {.false_alarm_every = 1h}) {}

  double background() const { return background_ratio_; }

  std::vector<LocatedFault> run(std::span<const KnownFault> known) {
    for (const KnownFault& it : known) set_aside(it);
    for (const LossMap::Place& place : places_) {
      // A winner may explain only part of a place's losses.
      for (int tries = 0; tries < 3 && contests_ < kMostContests && examine(place); ++tries) {
      }
    }
    examine_gaps();
    reconsider(known);
    std::vector<LocatedFault> found;
    for (Win& win : wins_) {
      if (win.proven) add_to(found, std::move(*win.proven));
    }
    return found;
  }

 private:
  struct Win {
    KnownFault winner;
    std::vector<LegId> lossy;  // through it
    Interval interval;
    double background = 0;
    std::optional<LocatedFault> proven;
  };

  // A winner may have been helped by the losses of faults that were found after it.
  void reconsider(std::span<const KnownFault> known) {
    for (size_t at = 0; at < wins_.size(); ++at) {
      const auto overlaps = [&](const Win& later) {
        return is_on_many(legs_, later.winner.component, wins_[at].lossy);
      };
      if (std::none_of(wins_.begin() + static_cast<ptrdiff_t>(at) + 1, wins_.end(), overlaps))
        continue;
      losses_.set_aside.assign(legs_.size(), false);
      for (const KnownFault& it : known) set_aside(it);
      for (const Win& other : wins_) {
        if (&other != &wins_[at] && !other.lossy.empty()) set_aside(other.winner);
      }
      wins_[at] = judge(wins_[at].lossy, wins_[at].interval, wins_[at].background).value_or(Win());
    }
  }

  Series series_of(std::span<const LegId> legs, size_t most_clean) const {
    Series series = grid_;
    const size_t stride = std::max<size_t>(1, legs.size() / most_clean);
    for (size_t at = 0; at < legs.size(); ++at) {
      if (losses_.is_lossy[index(legs[at])]) {
        flows_.add_to(series, legs[at]);
      } else if (at % stride == 0) {
        flows_.add_to(series, legs[at], static_cast<double>(stride));
      }
    }
    return series;
  }

  // Returns the slot where the loss began, if the legs at these positions pass the screen.
  std::optional<size_t> screened(std::span<const uint32_t> positions, double legs_through,
                                 uint32_t fewest_slots, std::vector<LegId>& lossy) const {
    SlotMask any;
    for (const uint32_t at : positions) {
      if (!losses_.set_aside[index(losses_.legs[at].leg)]) any.add(losses_.masks[at]);
    }
    if (any.count() < fewest_slots || any.last() < current_slot_) return std::nullopt;
    std::vector<uint32_t> counts(grid_.slots.size());
    for (const uint32_t at : positions) {
      if (losses_.set_aside[index(losses_.legs[at].leg)]) continue;
      lossy.push_back(losses_.legs[at].leg);
      losses_.masks[at].each([&](size_t slot) { ++counts[slot]; });
    }
    // One leg alone may be on a stale path, or hit by something that only it meets.
    if (lossy.size() < 2) return std::nullopt;
    return screen(counts, legs_through * per_leg_slot_ * mean_links_ * background_ratio_,
                  current_slot_, fewest_slots);
  }

  bool mostly_exact(std::span<const LegId> legs) const {
    const auto is_exact = [&](LegId it) { return legs_.path(it).exact(); };
    return 2 * std::count_if(legs.begin(), legs.end(), is_exact) > std::ssize(legs);
  }

  bool examine(const LossMap::Place& place) {
    const Component& component = place.component;
    double through = component.is_device()
                         ? legs_.arrivals(DeviceId{component.id})
                         : static_cast<double>(legs_.on(LinkId{component.id}).size());
    if (component.kind == Component::Kind::kHost) through *= 2;
    std::vector<LegId> lossy;
    const auto began = screened(place.lossy, through,
                                component.is_device() ? kDeviceSlots : kFewestLossySlots, lossy);
    if (!began) return false;
    // Where paths are known, a faulty device is found from any one of its links.
    if (component.is_device() && legs_.is_large() &&
        (mostly_exact(lossy) || ++large_devices_ > kMostLargeDevices)) {
      return false;
    }
    std::vector<LegId> legs;
    for (const Crossing& it : component.crossings(legs_)) {
      if (it.share == 1 && !losses_.set_aside[index(it.leg)]) legs.push_back(it.leg);
    }
    return hold_contest(lossy, series_of(legs, kCleanLegsSampled), *began, background_ratio_);
  }

  // Where paths are not known, a faulty spine or core link spreads its loss over every leaf.
  void examine_gaps() {
    if (legs_.is_large()) return;
    std::vector<uint32_t> positions;
    std::array<double, 2> lost{};  // with gaps, and exact
    for (uint32_t at = 0; at < losses_.legs.size(); ++at) {
      const LegId leg = losses_.legs[at].leg;
      if (losses_.set_aside[index(leg)]) continue;
      lost[legs_.path(leg).exact() ? 1 : 0] += losses_.legs[at].lost;
      if (!legs_.path(leg).exact()) positions.push_back(at);
    }
    if (lost[0] < 4 * kFewestLossySlots || lost[0] < kLossierInGaps * lost[1]) return;
    std::vector<LegId> open;
    for (uint32_t id = 0; id < legs_.size(); ++id) {
      const Path& path = legs_.path(LegId{id});
      if (!path.empty() && !path.exact() && !losses_.set_aside[id]) open.push_back(LegId{id});
    }
    const double if_as_lossy = (lost[1] + 1) * static_cast<double>(open.size()) /
                               static_cast<double>(legs_.count() - open.size() + 1);
    if (lost[0] < kLossierInGaps * if_as_lossy) return;
    const double background =
        std::max(Background::kLeast, background_ratio_ * if_as_lossy / lost[0]);
    std::vector<LegId> lossy;
    const auto began =
        screened(positions, static_cast<double>(open.size()) * background / background_ratio_,
                 kDeviceSlots, lossy);
    if (began) hold_contest(lossy, series_of(open, kCleanLegsSampled), *began, background);
  }

  Interval interval_of(size_t first, size_t last) const {
    return {grid_.start_of(first), grid_.start_of(last + 1) - 1us};
  }

  // Returns whether it set any legs aside.
  bool hold_contest(std::span<const LegId> lossy, const Series& series, size_t began,
                    double background) {
    size_t last = series.slots.size() - 1;
    const auto episode = latest_episode(series, mean_links_ * background / 2);
    if (episode && episode->last_loss < current_slot_) return false;
    size_t last_loss = episode ? episode->last_loss : last;
    while (last_loss > 0 && series.slots[last_loss].lost == 0) --last_loss;
    const SequentialTest::Legs pooled{kFirstLookAllowance * mean_links_ * background, background,
                                      0};
    if (!first_look_.steady(series, 0, last_loss, pooled) &&
        !first_look_.recurring(series, last_loss, pooled))
      return false;
    if (episode && episode->last_loss + 1 >= episode->steady_from + kFewestLossySlots) {
      began = std::max(began, episode->steady_from);
      last = episode->last;
    }
    // Older losses may be those of another fault, repaired since. Only where paths have gaps is
    // loss so thinly spread that they are needed.
    if (mostly_exact(lossy)) began = std::max(began, std::min(recent_slot_, last));
    // In its first moments a black hole has let through the answers of flows that it then darkens.
    Tally since;
    for (size_t slot = began; slot <= last; ++slot) since += series.slots[slot];
    if (since.ratio() >= kHeavyLoss && last >= began + kFewestLossySlots) began += 2;
    ++contests_;
    auto win = judge(lossy, interval_of(began, last), background);
    if (!win) return false;
    set_aside(win->winner);
    wins_.push_back(std::move(*win));
    return true;
  }

  // The two legs of a flow are one witness, and so are two flows with one 5-tuple.
  bool has_two_witnesses(std::span<const LegId> lossy) const {
    const auto tuple_of = [&](LegId leg) {
      return std::tuple(flows_.sender(leg), flows_.receiver(leg), flows_.state(leg).source_port);
    };
    return std::any_of(lossy.begin(), lossy.end(), [&](LegId it) {
      return slot_of(it) != slot_of(lossy[0]) && tuple_of(it) != tuple_of(lossy[0]);
    });
  }

  // A passing clump on the other direction of a faulty link does not make it a faulty cable.
  bool each_direction_lasts(const Win& win) const {
    const Component& cable = win.winner.component;
    if (cable.kind != Component::Kind::kCable) return true;
    for (const LinkId link : {LinkId{cable.id}, opposite(LinkId{cable.id})}) {
      SlotMask slots;
      for (const LegId leg : win.lossy) {
        if (legs_.routes().share(legs_.path(leg), link) == 0) continue;
        flows_.each_loss(leg, [&](const Loss& loss) {
          if (loss.sent_at >= win.interval.from - 1s) slots.set(grid_.slot_of(loss.sent_at));
        });
      }
      if (slots.count() < kFewestLossySlots) return false;
    }
    return true;
  }

  std::optional<Win> judge(std::span<const LegId> lossy, Interval interval,
                           double background) const {
    const LiveObservations observations(flows_, losses_, interval, &losses_.set_aside);
    auto fault =
        localize(observations, lossy, background,
                 options_.margin + std::log(legs_.topology().link_count()), options_.localizer);
    if (!fault) return std::nullopt;
    LocatedFault located;
    located.fault = std::move(*fault);
    located.witnesses = witnesses_to(observations, located.likeliest());
    Win win{
        {located.likeliest(), located.fault.candidates[0].pattern == LossModel::Pattern::kSprayed},
        located.lossy(),
        interval,
        background};
    if (!has_two_witnesses(win.lossy)) return std::nullopt;
    if (!each_direction_lasts(win)) return win;
    located.background = background_.ratio_without(located.likeliest());
    if (!passes_test(located, interval.from)) return win;
    const LiveObservations counted(flows_, losses_, located.counted, &losses_.set_aside);
    located.witnesses = witnesses_to(counted, located.likeliest());
    if (!has_two_witnesses(located.lossy())) return win;
    add_alternatives(counted, located);
    win.proven = std::move(located);
    return win;
  }

  void set_aside(const KnownFault& fault) {
    for (const Crossing& it : fault.component.crossings(legs_)) {
      if (it.share == 1 || fault.has_twins || losses_.is_lossy[index(it.leg)])
        losses_.set_aside[index(it.leg)] = true;
    }
  }

  // Also sets the fault's times. The loss must be proven in the period that the contest placed
  // it by, for earlier loss on its legs may have been another fault's.
  bool passes_test(LocatedFault& located, Time placed_from) const {
    const Dossier::Pool pool = located.pool(legs_);
    const SequentialTest::Legs tested{
        located.background *
            (pool.links + options_.path_allowance + options_.suspect_allowance * pool.share),
        located.background, pool.share};

    Series series = series_of(pool.legs, pool.legs.size());
    const auto episode = latest_episode(series, tested.healthy_ratio);
    if (!episode || episode->last_loss < current_slot_) return false;
    std::fill_n(series.slots.begin(), grid_.slot_of(placed_from - 2s), Tally());
    auto began = test_.steady(series, episode->first, episode->last_loss, tested);
    size_t counted_from = std::max(began.value_or(0), episode->steady_from);
    if (!began) {
      // Among a device's many links, some healthy one has always had a clump of late.
      if (!located.likeliest().is_device())
        began = test_.recurring(series, episode->last_loss, tested);
      if (!began) return false;
      counted_from = *began;
    }
    const Interval span = interval_of(*began, episode->last_loss);
    located.seen = {span.to, span.from};
    for (const LegId leg : pool.legs) {
      flows_.each_loss(leg, [&](const Loss& loss) {
        if (!span.contains(loss.sent_at)) return;
        located.seen = {std::min(located.seen.from, loss.sent_at),
                        std::max(located.seen.to, loss.sent_at)};
      });
    }
    located.counted = interval_of(counted_from, episode->last);
    located.counted.to = std::min(located.counted.to, window_.to - Series::kSlot);
    // The reports at either edge of heavy loss also hold deliveries from outside it, enough to make
    // a short black hole look like partial loss.
    if (pool.counts.ratio() >= kHeavyLoss && located.seen.to - located.counted.from > 3s) {
      located.counted = {located.counted.from + 1s, located.seen.to - 1s};
    }
    return true;
  }

  // One cable or device is one fault.
  void add_to(std::vector<LocatedFault>& found, LocatedFault located) const {
    const Topology& topology = legs_.topology();
    for (LocatedFault& known : found) {
      if (known.likeliest().subject(topology) != located.likeliest().subject(topology)) continue;
      if (located.seen.to > known.seen.to + kReportLag) std::swap(known, located);
      if (known.seen.to - located.seen.to <= kReportLag) join_directions(known, located);
      known.seen = {std::min(known.seen.from, located.seen.from),
                    std::max(known.seen.to, located.seen.to)};
      return;
    }
    found.push_back(std::move(located));
  }

  const FlowTable& flows_;
  const LegTable& legs_;
  const LossSearchOptions& options_;
  Interval window_;
  Series grid_;  // empty
  size_t current_slot_;
  size_t recent_slot_;
  Losses losses_;
  LiveObservations whole_window_;
  std::vector<LossMap::Place> places_;
  FlowTable::Totals totals_;
  Background background_;
  double background_ratio_;
  double mean_links_;
  double per_leg_slot_;  // routine probes
  SequentialTest test_;
  SequentialTest first_look_;  // far laxer, to spare contests whose winner could not pass
  int contests_ = 0;
  int large_devices_ = 0;
  std::vector<Win> wins_;
};

}  // namespace

std::vector<LocatedFault> LossSearch::run(const Evidence& evidence,
                                          std::span<const KnownFault> known) {
  Pass pass(evidence, map_, options_);
  background_ = pass.background();
  return pass.run(known);
}

}  // namespace fabricscope::analyzer
