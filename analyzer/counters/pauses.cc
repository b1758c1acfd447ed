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
constexpr Duration kLongestLull = 30s;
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

// The last reading, or the mean of the last few if that is worse, so that a storm is seen as soon
// as it starts and does not seem to end at every lull.
std::optional<PausedLink> pause_at(const PortHistory& end, const PauseMetrics& metrics,
                                   std::optional<double> speed_gbps, const PauseOptions& options) {
  std::optional<PausedLink> latest;
  const Interval window{end.read_at() - kPauseWindow, end.read_at()};
  double paused_seconds = 0;
  double seconds = 0;
  for (const Period& period : boost::adaptors::reverse(end.periods())) {
    if (period.span.to < (latest ? latest->seen.from - kLongestLull : window.from)) break;
    const PausedLink it = pause_in(period, metrics, speed_gbps);
    if (period.span.from >= window.from - 1s) {
      paused_seconds += it.share * period.seconds();
      seconds += period.seconds();
    }
    if (!is_slowed(it, options)) continue;
    if (!latest) latest = it;
    latest->seen.from = period.span.from;
  }
  if (!latest) return std::nullopt;
  const double mean = seconds > 0 ? paused_seconds / seconds : 0;
  latest->share = latest->seen.to == end.read_at() ? std::max(latest->share, mean) : mean;
  // Frames alone cannot tell a link that is stopped from one that is busy.
  latest->stalled = latest->measured ? latest->share >= options.stalled_share
                                     : latest->load && latest->share >= options.stalled_bound;
  if (!latest->link_level) latest->priority = busiest_priority(end, metrics, window);
  return is_slowed(*latest, options) ? latest : std::nullopt;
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
    return end != nullptr && !end->periods().empty() &&
           (end->periods().back().counted &
            (bit_of(metrics.pfc_time) | bit_of(metrics.pfc_frames))) != 0;
  };
  return counts(from_port(link), kAtSender) || counts(to_port(link), kAtReceiver);
}

std::string paused_share(const PausedLink& paused) {
  return (paused.measured ? "" : "up to ") + format_percent(paused.share);
}

std::string describe_pause(const Topology& topology, const PausedLink& paused) {
  std::string text = topology.link_name(paused.link);
  text += paused.tripped ? " was paused until the PFC watchdog fired"
                         : fmt::format(" is paused {} of the time", paused_share(paused));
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
