#include "analyzer/job_paths/nic_signs.h"

#include "analyzer/detect/retransmits.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr std::array kTransportMetrics = {Metric::RETRANSMITS,          Metric::ACK_TIMEOUTS,
                                          Metric::RX_SEQUENCE_NAKS,     Metric::RX_PFC_FRAMES,
                                          Metric::RX_PFC_MICROSECONDS,  Metric::RX_PAUSE_FRAMES,
                                          Metric::RX_PAUSE_MICROSECONDS};
// One in a million costs a 400G link a dozen packets a second.
constexpr double kHarmfulResends = 1e-6;
constexpr size_t kMostSignsTold = 3;

void tell_sign(std::vector<std::string>& list, std::string text) {
  if (list.size() < kMostSignsTold) list.push_back(std::move(text));
}

void note_reading(const Evidence& evidence, PortId nic, NicSigns& signs) {
  const PortHistory* history = evidence.ports().find(nic);
  bool has_any = false;
  bool stuck = false;
  for (const Metric::Id metric : kTransportMetrics) {
    has_any |= history != nullptr && history->has(metric);
    stuck |= history != nullptr && (history->saturated() & bit_of(metric)) != 0;
  }
  if (has_any && !stuck && evidence.ports().current(nic) != nullptr) {
    ++signs.counted;
    return;
  }
  const SourceState* source = evidence.ports().source_of(nic);
  if (has_any || stuck || (source != nullptr && source->failed))
    signs.unread.push_back(evidence.topology().port_name(nic));
}

void note_resends(const Evidence& evidence, PortId nic, Interval window, NicSigns& signs) {
  const RetransmitOptions options;
  const PortHistory& history = *evidence.ports().find(nic);
  Count resends;
  for (const Period& period : history.periods()) {
    if (period.overlaps(window)) resends.add(period, resends_in(period).value_or(0));
  }
  const double packets = history.total(Metric::TX_PACKETS, window);
  // A peer that has died costs timeouts too, until the connection gives up.
  const bool gave_up = history.total(Metric::RETRIES_EXCEEDED, window) > 0;
  if (!gave_up && resends.total <= options.least_ratio * packets) return;
  const bool harmful = !gave_up && resends.periods > 1 && resends.total >= options.fewest_events &&
                       resends.total >= kHarmfulResends * packets;
  tell_sign(harmful ? signs.troubled : signs.restless,
            fmt::format("{} counted {} retransmissions and timeouts{}{}.",
                        evidence.topology().port_name(nic), format_amount(resends.total),
                        packets > 0 ? fmt::format(" in {} packets", format_amount(packets)) : "",
                        gave_up ? ", and gave up on a peer" : ""));
}

}  // namespace

NicSigns read_nic_signs(const Evidence& evidence, std::span<const PortId> nics, Interval window,
                        const std::map<LinkId, PausedLink>& paused) {
  NicSigns signs;
  const auto& retrying = evidence.ports().showing(PortTable::Sign::kRetries);
  for (const PortId nic : nics) {
    note_reading(evidence, nic, signs);
    if (retrying.contains(nic)) note_resends(evidence, nic, window, signs);
    for (const LinkId link : {link_from(nic), link_into(nic)}) {
      const auto found = paused.find(link);
      if (found == paused.end() || found->second.seen.from > window.to) continue;
      tell_sign(found->second.measured || found->second.stalled ? signs.troubled : signs.restless,
                describe_pause(evidence.topology(), found->second));
    }
  }
  return signs;
}

}  // namespace fabricscope::analyzer
