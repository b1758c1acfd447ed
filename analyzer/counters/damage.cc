#include "analyzer/counters/damage.h"

#include <algorithm>

namespace fabricscope::analyzer {
namespace {

// Where one port takes all that another brings, the two count nearly alike.
constexpr double kPassedOnShare = 0.9;
// Calm periods clear a cable only if they carried enough packets to have had this many errors.
constexpr double kFewestErrorsMissed = 20;

// Only the wire itself damages symbols.
bool has_wire_errors(const PortHistory& port, Interval interval) {
  return port.total(Metric::RX_SYMBOL_ERRORS, interval) +
             port.total(Metric::FEC_UNCORRECTABLE_BLOCKS, interval) >
         0;
}

// FEC sees every bit that the wire changes, so frames that it let through were sent as they are.
bool is_cleared_by_fec(const PortHistory& port, Interval interval) {
  const bool runs_fec = port.total(Metric::FEC_CORRECTED_BITS, interval) +
                            port.total(Metric::FEC_CORRECTED_BLOCKS, interval) >
                        0;
  return runs_fec && (port.count(Metric::FEC_UNCORRECTABLE_BLOCKS, interval) ||
                      port.count(Metric::RX_SYMBOL_ERRORS, interval));
}

bool came_in_damaged(const Evidence& evidence, LinkId link, const Count& errors) {
  const Topology& topology = evidence.topology();

  const std::vector<PortId>& ports = topology.device(topology.from_device(link)).ports;
  return std::any_of(ports.begin(), ports.end(), [&](PortId port) {
    if (port == from_port(link) ||
        !evidence.ports().showing(PortTable::Sign::kErrors).contains(port))
      return false;
    const LinkCounters upstream(evidence, link_into(port));
    // By rate, since the two devices are not read at one moment.
    const Count theirs = upstream.count_while_up(upstream.receiver(), errors.seen, errors_in);
    return theirs.total > 0 &&
           theirs.total / to_seconds(theirs.seen.length()) >=
               kPassedOnShare * errors.total / to_seconds(errors.seen.length()) &&
           theirs.total >= errors.total / 2;
  });
}

bool tracks_load(const PortHistory& receiver, Interval interval, const Count& errors) {
  if (receiver.count(Metric::RX_CRC_ERRORS, errors.seen) || has_wire_errors(receiver, interval))
    return false;
  double busiest_calm = 0;
  double idlest_troubled = std::numeric_limits<double>::max();
  std::array<double, 2> packets{};  // calm, troubled
  for (const Period& it : receiver.periods()) {
    const auto received = it.count(Metric::RX_PACKETS);
    if (!it.overlaps(interval) || !received) continue;
    const bool troubled = errors_in(it) > 0;
    // What was calm before the first error, or after the last, may only have been sound.
    if (!troubled && (it.span.to <= errors.seen.from || it.span.from >= errors.seen.to)) continue;
    packets[troubled ? 1 : 0] += *received;
    if (troubled) {
      idlest_troubled = std::min(idlest_troubled, *received / it.seconds());
    } else {
      busiest_calm = std::max(busiest_calm, *received / it.seconds());
    }
  }
  return busiest_calm < idlest_troubled &&
         packets[0] * errors.total > kFewestErrorsMissed * packets[1];
}

}  // namespace

std::optional<double> errors_in(const Period& period) {
  // Beside a CRC counter, the general one adds only giants, runts and overruns.
  auto errors = period.count(Metric::RX_CRC_ERRORS);
  if (!errors) errors = period.count(Metric::RX_ERRORS);
  return std::max({errors, period.count(Metric::RX_SYMBOL_ERRORS),
                   period.count(Metric::FEC_UNCORRECTABLE_BLOCKS)});
}

Damage damage_on(const Evidence& evidence, LinkId link, Interval interval) {
  const LinkCounters counters(evidence, link);
  Damage damage{counters.count_while_up(counters.receiver(), interval, errors_in)};
  if (damage.errors.total == 0) return damage;
  const Interval seen = damage.errors.seen;
  if (!evidence.topology().is_nic(from_port(link)) && !has_wire_errors(counters.receiver(), seen)) {
    const bool traced = came_in_damaged(evidence, link, damage.errors);
    damage.inherited = traced || is_cleared_by_fec(counters.receiver(), seen) ||
                       counters.sender().total(Metric::TX_ERRORS, seen) >= damage.errors.total / 2;
    damage.source_unknown =
        damage.inherited && !traced && counters.receiver().total(Metric::RX_CRC_ERRORS, seen) > 0;
  }
  damage.track_load = tracks_load(counters.receiver(), interval, damage.errors);
  return damage;
}

}  // namespace fabricscope::analyzer
