#include "analyzer/localize/loss_search.h"

#include <algorithm>

#include "analyzer/localize/background.h"
#include "analyzer/localize/episode.h"

namespace fabricscope::analyzer {
namespace {

constexpr uint32_t kFewestLossySlots = HotPlaces::kFewestSlots;
constexpr uint32_t kDeviceSlots = HotPlaces::kFewestSlotsAtADevice;
// A contest among paths with gaps takes a tenth of a second in a large fabric.
constexpr int kMostLargeDevices = 2;
// In ticks. A device has thousands of legs, and a fault that is plain shows on its links too.
constexpr int64_t kDevicesEvery = 2;
// Bounds a tick's work when everything is broken at once.
constexpr int kMostContests = 128;
// A series takes the lossy legs, and about this many of the others.
constexpr size_t kCleanLegsSampled = 256;
// Legs with gaps must be this many times lossier than the rest for the fault to be sought among
// all of them. They are about three times as long as those that stay under one leaf.
constexpr double kLossierInGaps = 8;

// Reports lag by up to this, so a fault last seen this much earlier than another has ended.
constexpr Duration kReportLag = 12s;
// A contest is over this long, and longer only to take in this many lossy slots. The longer it is,
// the more passing clumps and reroutings it meets.
constexpr Duration kUsualContest = 45s;
constexpr size_t kSlotsWanted = 40;
constexpr size_t kMostHoles = 2;
constexpr double kHeavyLoss = 0.5;
constexpr double kFirstLookAllowance = 1.25;

// Links first, and the most lost first among each.
std::vector<LossPlace> hot_places(const Evidence& evidence, const LiveLosses& losses) {
  std::vector<LossPlace> places;
  for (const LinkId link : evidence.hot_places().links()) {
    places.push_back(losses.place(Component::link(link)));
  }
  for (const DeviceId device : evidence.hot_places().devices()) {
    places.push_back(losses.place(Component::device(evidence.topology(), device)));
  }
  sort_places(places);
  return places;
}

// One tick's search.
class Pass {
 public:
  Pass(const Evidence& evidence, std::span<const KnownFault> known,
       const LossSearchOptions& options)
      : legs_(evidence.legs()),
        known_(known),
        options_(options),
        localizer_(options.localizer),
        losses_(evidence),
        all_losses_(evidence),
        whole_window_(all_losses_, {evidence.window()}),
        stride_(static_cast<uint32_t>(1 + legs_.count() / LegTable::kLargeAbove)),
        sample_(losses_.lossy_legs(stride_)),
        places_(hot_places(evidence, losses_)),
        background_(estimate_background(evidence, known)),
        background_ratio_(background_.ratio()),
        mean_links_(evidence.totals().mean_links()),
        per_leg_slot_(evidence.pace() * to_seconds(Series::kSlot)),
        second_(evidence.now().time_since_epoch() / 1s),
        usual_start_(losses_.grid().slot_of(evidence.now() - kUsualContest)),
        proof_(evidence, losses_, options.proof),
        first_look_({}, {.false_alarm_every = 1h}) {
    localizer_.model.sprayed = evidence.last_tick().sprayed();
  }

  double background() const { return background_ratio_; }

  std::vector<LocatedFault> run() {
    for (const KnownFault& it : known_) losses_.set_aside(it);
    for (const LossPlace& place : places_) {
      if (place.component.is_device() && (second_ + place.component.id) % kDevicesEvery != 0)
        continue;
      // A winner may explain only part of a place's losses.
      for (int tries = 0; tries < 3 && contests_ < kMostContests && examine(place); ++tries) {
      }
    }
    examine_gaps();
    reconsider();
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

    // A device that is not proven must not take away all the legs of a link that is.
    bool may_explain_others() const {
      return !lossy.empty() && (proven || !winner.component.is_device());
    }
  };

  Background estimate_background(const Evidence& evidence,
                                 std::span<const KnownFault> known) const {
    const FlowTable::Totals& totals = evidence.totals();
    Background background(whole_window_, sample_, totals.crossings / stride_, places_);
    for (const KnownFault& it : known) background.leave_out(it.component);
    const double links = totals.mean_links();
    const double per_link = links * evidence.pace() * static_cast<double>(legs_.count()) /
                            std::max(1U, legs_.topology().link_count());
    background.limit_by(evidence.hot_places().lone_losses(), totals.crossings,
                        links * links * per_link * 2 * to_seconds(HotPlaces::kClumpPause));
    return background;
  }

  // A winner may have been helped by the losses of faults that were found after it.
  void reconsider() {
    for (size_t at = 0; at < wins_.size(); ++at) {
      const auto overlaps = [&](const Win& later) {
        return later.may_explain_others() &&
               is_on_many(legs_, later.winner.component, wins_[at].lossy);
      };
      if (std::none_of(wins_.begin() + static_cast<ptrdiff_t>(at) + 1, wins_.end(), overlaps))
        continue;
      losses_.bring_all_back();
      for (const KnownFault& it : known_) losses_.set_aside(it);
      for (const Win& other : wins_) {
        if (&other != &wins_[at] && other.may_explain_others()) losses_.set_aside(other.winner);
      }
      wins_[at] = judge(wins_[at].lossy, wins_[at].interval, wins_[at].background).value_or(Win());
    }
  }

  struct Screened {
    std::vector<LegId> lossy;
    size_t began = 0;
  };

  // `healthy` is the sum, over all the legs of which these are the lossy ones, of a link's ratio.
  std::optional<Screened> screened(std::span<const LossyLeg> legs, double healthy,
                                   uint32_t fewest_slots) const {
    Screened passed;
    std::array<uint32_t, SlotMask::kSlots> counts{};
    for (const LossyLeg& it : legs) {
      const SlotMask slots = losses_.slots_of(it.leg);
      if (slots.count() > 0) passed.lossy.push_back(it.leg);
      slots.each([&](size_t slot) { ++counts[slot]; });
    }
    // One leg alone may be on a stale path, or hit by something that only it meets.
    if (passed.lossy.size() < 2) return std::nullopt;
    const auto began =
        screen(counts, healthy * per_leg_slot_ * mean_links_, losses_.current_slot(), fewest_slots);
    if (!began) return std::nullopt;
    passed.began = *began;
    return passed;
  }

  bool examine(const LossPlace& place) {
    const Component& component = place.component;
    const std::vector<LegId> legs = component.certain_legs(legs_);
    // A link behind a gap has no place of its own, and is screened at the device as any link is.
    const bool for_itself = component.is_device() && legs_.are_mostly_exact(legs);
    const auto passed = screened(place.lossy, static_cast<double>(legs.size()) * background_ratio_,
                                 for_itself ? kDeviceSlots : kFewestLossySlots);
    if (!passed) return false;
    if (component.is_device() && legs_.is_large() &&
        (legs_.are_mostly_exact(passed->lossy) || ++large_devices_ > kMostLargeDevices)) {
      return false;
    }
    return hold_contest(*passed, losses_.series_of(legs, kCleanLegsSampled), background_ratio_);
  }

  // Where paths are not known, a faulty spine or core link spreads its loss over every leaf.
  void examine_gaps() {
    if (legs_.is_large()) return;
    std::vector<LossyLeg> with_gaps;
    std::array<double, 2> lost{};  // with gaps, and exact
    for (const LossyLeg& it : sample_) {
      if (losses_.is_set_aside(it.leg)) continue;
      lost[legs_.path(it.leg).exact() ? 1 : 0] += it.lost;
      if (!legs_.path(it.leg).exact()) with_gaps.push_back(it);
    }
    if (lost[0] < 4 * kFewestLossySlots || lost[0] < kLossierInGaps * lost[1]) return;
    std::vector<LegId> open;
    for (uint32_t id = 0; id < legs_.size(); ++id) {
      const Path& path = legs_.path(LegId{id});
      if (!path.empty() && !path.exact() && !losses_.is_set_aside(LegId{id}))
        open.push_back(LegId{id});
    }
    const double if_as_lossy = (lost[1] + 1) * static_cast<double>(open.size()) /
                               static_cast<double>(legs_.count() - open.size() + 1);
    if (lost[0] < kLossierInGaps * if_as_lossy) return;
    const double background =
        std::max(Background::kLeast, background_ratio_ * if_as_lossy / lost[0]);
    const auto passed =
        screened(with_gaps, static_cast<double>(open.size()) * background, kDeviceSlots);
    if (passed) hold_contest(*passed, losses_.series_of(open, kCleanLegsSampled), background);
  }

  // The latest stretch of steady loss, if there is one that a proof could rest on.
  std::optional<Interval> contest_period(const Screened& passed, const Series& series,
                                         double background) const {
    size_t began = passed.began;
    size_t last = series.slots.size() - 1;
    const auto episode = latest_episode(series, mean_links_ * background / 2);
    if (episode && episode->last_loss < losses_.current_slot()) return std::nullopt;
    size_t last_loss = episode ? episode->last_loss : last;
    while (last_loss > 0 && series.slots[last_loss].lost == 0) --last_loss;
    const SequentialTest::Legs pooled{kFirstLookAllowance * mean_links_ * background, background,
                                      0};
    if (!first_look_.steady(series, 0, last_loss, pooled) &&
        !first_look_.recurring(series, last_loss, pooled))
      return std::nullopt;
    if (episode && episode->last_loss + 1 >= episode->steady_from + kFewestLossySlots) {
      began = std::max(began, episode->steady_from);
      last = episode->last;
    }
    // Where paths have gaps, loss is so thinly spread that all of it is needed.
    if (legs_.are_mostly_exact(passed.lossy)) {
      size_t start = last;
      for (size_t lossy = 0; start > began && (start > usual_start_ || lossy < kSlotsWanted);) {
        lossy += series.slots[start--].lost > 0 ? 1 : 0;
      }
      began = std::max(began, start);
    }
    // In its first moments a black hole has let through the answers of flows that it then darkens.
    Tally since;
    for (size_t slot = began; slot <= last; ++slot) since += series.slots[slot];
    if (since.ratio() >= kHeavyLoss && last >= began + kFewestLossySlots) began += 2;
    return losses_.interval_of(began, last);
  }

  // Returns whether it set any legs aside.
  bool hold_contest(const Screened& passed, const Series& series, double background) {
    const auto period = contest_period(passed, series, background);
    if (!period) return false;
    ++contests_;
    auto win = judge(passed.lossy, *period, background);
    if (!win) return false;
    losses_.set_aside(win->winner);
    if (win->proven && !legs_.is_large()) {
      background_.leave_out(win->winner.component);
      background_ratio_ = background_.ratio();
    }
    wins_.push_back(std::move(*win));
    return true;
  }

  // A clump can outweigh all the other losses, and make the link that it passed on, or a switch
  // that this shares with a faulty one, the winner. So the contest is held again without it.
  std::optional<Win> judge(std::span<const LegId> lossy, Interval period, double background) const {
    const double least_gain = options_.margin + std::log(legs_.topology().link_count());
    std::optional<Win> win;
    Stretch stretch{period};
    for (size_t holes = 0;; ++holes) {
      const LiveLosses::View view(losses_, stretch);
      auto fault = localize(view, lossy, background, least_gain, localizer_);
      if (!fault) return win;
      LocatedFault located;
      located.fault = std::move(*fault);
      located.witnesses = witnesses_to(view, located.likeliest());
      if (!proof_.has_two_witnesses(located.lossy())) return win;
      const bool sprayed = located.fault.candidates[0].pattern == LossModel::Pattern::kSprayed;
      win = Win{{located.likeliest(), sprayed}, located.lossy(), period, background};

      const std::vector<LegId> pool = located.pool(legs_).legs;
      Series series = losses_.series_of(pool, pool.size());
      for (const Interval& hole : stretch.holes) series.clear(hole);
      const auto clump =
          outstanding_clump(series, series.slot_of(period.from), series.slot_of(period.to));
      if (clump && holes < kMostHoles) {
        stretch.add_hole(losses_.interval_of(clump->first, clump->second));
        continue;
      }
      located.background = background_.ratio_without(located.likeliest());
      if (proof_.proves(located, std::move(series), stretch)) win->proven = std::move(located);
      return win;
    }
  }

  // One cable or device is one fault.
  static void add_to(std::vector<LocatedFault>& found, LocatedFault located) {
    const auto subject = [](const Component& it) {
      return it.is_device() ? std::pair(true, it.id) : std::pair(false, it.id / 2);
    };
    for (LocatedFault& known : found) {
      if (subject(known.likeliest()) != subject(located.likeliest())) continue;
      if (located.seen.to > known.seen.to + kReportLag) std::swap(known, located);
      if (known.seen.to - located.seen.to <= kReportLag) join_directions(known, located);
      known.seen = {std::min(known.seen.from, located.seen.from),
                    std::max(known.seen.to, located.seen.to)};
      return;
    }
    found.push_back(std::move(located));
  }

  const LegTable& legs_;
  std::span<const KnownFault> known_;
  const LossSearchOptions& options_;
  LocalizerOptions localizer_;
  LiveLosses losses_;
  const LiveLosses all_losses_;  // with nothing set aside
  LiveLosses::View whole_window_;
  uint32_t stride_;
  std::vector<LossyLeg> sample_;  // all the lossy legs, unless the fabric is large
  std::vector<LossPlace> places_;
  Background background_;
  double background_ratio_;
  double mean_links_;
  double per_leg_slot_;  // routine probes
  int64_t second_;
  size_t usual_start_;
  Proof proof_;
  SequentialTest first_look_;  // far laxer, to spare contests whose winner could not pass
  int contests_ = 0;
  int large_devices_ = 0;
  std::vector<Win> wins_;
};

}  // namespace

std::vector<LocatedFault> LossSearch::run(const Evidence& evidence,
                                          std::span<const KnownFault> known) {
  Pass pass(evidence, known, options_);
  std::vector<LocatedFault> found = pass.run();
  background_ = pass.background();
  return found;
}

}  // namespace fabricscope::analyzer
