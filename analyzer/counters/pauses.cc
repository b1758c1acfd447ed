#include "analyzer/counters/pauses.h"

#include <boost/range/adaptor/reversed.hpp>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// One frame asks for at most 65,535 quanta of 512 bit times.
constexpr double kBitsPerPause = 65535.0 * 512;
constexpr double kAssumedGbps = 800;
constexpr Duration kPauseWindow = 20s;
// Pauses with gaps shorter than this are one spell.
constexpr Duration kLongestLull = 35s;
constexpr Duration kPulseMemory = 2min;
constexpr double kStuckShare = 0.95;
constexpr double kStuckLoad = 1e-3;

// The counters by which one end of a link tells of its being paused.
struct PauseMetrics {
  Metric::Id pfc_time, link_time, pfc_frames, link_frames, bytes;
  bool has_the_queue;
};
constexpr PauseMetrics kAtSender{Metric::RX_PFC_MICROSECONDS,
                                 Metric::RX_PAUSE_MICROSECONDS,
                                 Metric::RX_PFC_FRAMES,
                                 Metric::RX_PAUSE_FRAMES,
                                 Metric::TX_BYTES,
                                 true};
constexpr PauseMetrics kAtReceiver{Metric::TX_PFC_MICROSECONDS,
                                   Metric::TX_PAUSE_MICROSECONDS,
                                   Metric::TX_PFC_FRAMES,
                                   Metric::TX_PAUSE_FRAMES,
                                   Metric::RX_BYTES,
                                   false};

PausedLink pause_in(const Period& period, const PauseMetrics& metrics,
                    std::optional<double> speed_gbps) {
  PausedLink paused{.seen = period.span};
  if (period.span.length() <= Duration()) return paused;
  const auto rate = [&](Metric::Id metric) {
    return period.greatest(metric).value_or(0) / period.seconds();
  };
  if (speed_gbps && period.count(metrics.bytes))
    paused.load = std::min(1.0, rate(metrics.bytes) * 8e-9 / *speed_gbps);
  const double time = std::max(rate(metrics.pfc_time), rate(metrics.link_time)) / 1e6;
  const double frames = std::max(rate(metrics.pfc_frames), rate(metrics.link_frames));
  paused.tripped = metrics.has_the_queue && rate(Metric::PFC_WATCHDOG_TRIPS) > 0;
  // Some switches have a counter of paused time that never moves.
  paused.measured = time > 0 || paused.tripped;
  paused.link_level = rate(metrics.link_time) > rate(metrics.pfc_time) ||
                      rate(metrics.link_frames) > rate(metrics.pfc_frames);
  const double bound = std::min(frames * kBitsPerPause / (speed_gbps.value_or(kAssumedGbps) * 1e9),
                                1 - paused.load.value_or(0));
  paused.share = paused.tripped ? 1 : std::min(1.0, paused.measured ? time : bound);
  return paused;
}

bool is_slowed(const PausedLink& paused, const PauseOptions& options) {
  return paused.share >= (paused.measured ? options.slowed_share : options.slowed_bound);
}

std::optional<uint8_t> busiest_priority(const PortHistory& end, const PauseMetrics& metrics,
                                        Interval interval) {
  for (const Metric::Id metric : {metrics.pfc_time, metrics.pfc_frames}) {
    const PortHistory::ByIndex counts = end.by_index(metric, interval);
    const auto most =
        std::max_element(counts.begin(), counts.end(),
                         [](const auto& a, const auto& b) { return a.second < b.second; });
    if (most != counts.end()) return most->first;
  }
  return std::nullopt;
}

// Frames alone cannot tell a link that is stopped from one that is busy, or idle.
bool is_stalled(const PausedLink& paused, const PauseOptions& options) {
  if (paused.measured) return paused.share >= options.stalled_share;
  return paused.share >= options.stalled_bound && paused.load &&
         *paused.load < options.stalled_load;
}

// The readings with pauses, back to a long lull.
struct PauseSpell {
  std::optional<PausedLink> latest;
  std::optional<PausedLink> latest_stalled;
  double paused_seconds = 0;
  double stalled_seconds = 0;
  double recent_paused_seconds = 0;
  double recent_seconds = 0;
};

PauseSpell spell_at(const PortHistory& end, const PauseMetrics& metrics,
                    std::optional<double> speed_gbps, const PauseOptions& options) {
  PauseSpell spell;
  for (const Period& period : boost::adaptors::reverse(end.periods())) {
    if (period.span.to < (spell.latest ? spell.latest->seen.from : end.read_at()) - kLongestLull)
      break;
    const PausedLink it = pause_in(period, metrics, speed_gbps);
    const double paused_seconds = it.share * period.seconds();
    if (period.span.from >= end.read_at() - kPauseWindow - 1s) {
      spell.recent_paused_seconds += paused_seconds;
      spell.recent_seconds += period.seconds();
    }
    if (!is_slowed(it, options)) continue;
    if (!spell.latest) spell.latest = it;
    spell.latest->seen.from = period.span.from;
    spell.paused_seconds += paused_seconds;
    if (!is_stalled(it, options) || period.span.to < end.read_at() - kPulseMemory) continue;
    if (!spell.latest_stalled) spell.latest_stalled = it;
    spell.stalled_seconds += paused_seconds;
  }
  return spell;
}

// A storm is seen as soon as it starts, and does not seem to end at every lull.
std::optional<PausedLink> pause_at(const PortHistory& end, const PauseMetrics& metrics,
                                   std::optional<double> speed_gbps, const PauseOptions& options) {
  const PauseSpell spell = spell_at(end, metrics, speed_gbps, options);
  if (!spell.latest) return std::nullopt;
  PausedLink paused = *spell.latest;
  const std::optional<PausedLink>& pulse = spell.latest_stalled;
  if (pulse && end.read_at() - pulse->seen.to <= kLongestLull &&
      (pulse->tripped || spell.stalled_seconds >= to_seconds(options.pulses_for))) {
    paused = *pulse;
    paused.seen = spell.latest->seen;
  } else {
    const double recent =
        spell.recent_seconds > 0 ? spell.recent_paused_seconds / spell.recent_seconds : 0;
    paused.share = paused.seen.to == end.read_at() ? std::max(paused.share, recent) : recent;
  }
  paused.mean_share = spell.paused_seconds / to_seconds(paused.seen.length());
  paused.stalled = is_stalled(paused, options);
  if (!paused.link_level)
    paused.priority =
        busiest_priority(end, metrics, {paused.seen.to - kPauseWindow, paused.seen.to});
  return is_slowed(paused, options) ? std::optional(paused) : std::nullopt;
}

bool times_pauses(const PortHistory& end, const PauseMetrics& metrics, Interval interval) {
  return end.total(metrics.pfc_time, interval) + end.total(metrics.link_time, interval) > 0;
}

std::optional<PausedLink> pause_on(const LinkCounters& counters, const std::array<Time, 2>& read_at,
                                   const PauseOptions& options) {
  const auto sent = read_at[0] == Time()
                        ? std::nullopt
                        : pause_at(counters.sender(), kAtSender, counters.speed_gbps(), options);
  const auto received = read_at[1] == Time() ? std::nullopt
                                             : pause_at(counters.receiver(), kAtReceiver,
                                                        counters.speed_gbps(), options);
  const auto best = !sent || (received && std::pair(received->measured, received->share) >
                                              std::pair(sent->measured, sent->share))
                        ? received
                        : sent;
  // An end that times its pauses overrules a bound from the other's frames.
  const bool overruled = best && !best->measured &&
                         (times_pauses(counters.sender(), kAtSender, best->seen) ||
                          times_pauses(counters.receiver(), kAtReceiver, best->seen));
  return overruled ? std::nullopt : best;
}

}  // namespace

bool PausedLink::is_stuck() const {
  return tripped || (share >= kStuckShare && load && *load < kStuckLoad);
}

std::map<LinkId, PausedLink> PauseFinder::find(const Evidence& evidence) {
  if (std::exchange(generation_, evidence.generation()) != evidence.generation()) judged_.clear();
  const auto if_recent = [&](Time time) {
    return evidence.now() - time <= kOngoingWithin ? time : Time();
  };
  std::map<LinkId, Judged> before = std::exchange(judged_, {});
  std::map<LinkId, PausedLink> paused;
  for (const auto& [port, seen_at] : evidence.ports().showing(PortTable::Sign::kPauses)) {
    if (if_recent(seen_at) == Time()) continue;
    for (const LinkId link : {link_from(port), link_into(port)}) {
      judged_.insert(before.extract(link));
      Judged& it = judged_[link];
      const LinkCounters counters(evidence, link);
      const std::array read_at{if_recent(counters.sender().read_at()),
                               if_recent(counters.receiver().read_at())};
      if (it.read_at != read_at) it = {read_at, pause_on(counters, read_at, options_)};
      if (it.paused) (paused[link] = *it.paused).link = link;
    }
  }
  return paused;
}

bool counts_pauses(const Evidence& evidence, LinkId link) {
  const auto counts = [&](PortId port, const PauseMetrics& metrics) {
    const PortHistory* end = evidence.ports().current(port);
    // Link-level frames are counted by switches that keep silent about PFC.
    if (end == nullptr || !(end->has(metrics.pfc_time) || end->has(metrics.pfc_frames)))
      return false;
    // One that was last seen pausing would have told of a lull at once.
    const auto& pausing = evidence.ports().showing(PortTable::Sign::kPauses);
    const bool left_off_paused = pausing.contains(port) && pausing.at(port) == end->read_at();
    return evidence.now() - (left_off_paused ? end->read_at() : evidence.watched_until(port)) <=
           kOngoingWithin;
  };
  return counts(from_port(link), kAtSender) || counts(to_port(link), kAtReceiver);
}

std::string paused_share(const PausedLink& paused, double share) {
  return (paused.measured ? "" : "up to ") + format_percent(share);
}

std::string describe_pause(const Topology& topology, const PausedLink& paused) {
  std::string text = topology.link_name(paused.link);
  text += paused.tripped
              ? " was paused until the PFC watchdog fired"
              : fmt::format(" is paused {} of the time", paused_share(paused, paused.share));
  if (paused.link_level) text += " by link-level pause, which stops every priority";
  if (paused.priority) text += fmt::format(" on priority {}", *paused.priority);
  if (paused.load) {
    text += *paused.load < kStuckLoad
                ? ", and carries next to nothing"
                : fmt::format(", and runs at {} of its speed", format_percent(*paused.load));
  }
  return text + ".";
}

}  // namespace fabricscope::analyzer
