#include "analyzer/counters/link_counters.h"

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// A link takes some seconds to train, and the two ends are not read at one moment.
constexpr Duration kBesideAnInterruption = 5s;

const PortHistory& history_or_empty(const Evidence& evidence, PortId port) {
  static const PortHistory empty;
  const PortHistory* history = evidence.ports().find(port);
  return history == nullptr ? empty : *history;
}

// The end that has been read more lately, or else the other.
std::optional<Count> from_either(const LinkCounters& link, Metric::Id sent, Metric::Id received,
                                 Interval interval) {
  const auto at_sender = link.sender().count(sent, interval);
  const auto at_receiver = link.receiver().count(received, interval);
  return at_sender && (!at_receiver || link.sender().read_at() >= link.receiver().read_at())
             ? at_sender
             : at_receiver;
}

}  // namespace

LinkCounters::LinkCounters(const Evidence& evidence, LinkId link)
    : sender_(history_or_empty(evidence, from_port(link))),
      receiver_(history_or_empty(evidence, to_port(link))),
      planned_gbps_(evidence.topology().speed_gbps(from_port(link))) {}

std::optional<double> LinkCounters::speed_gbps() const {
  for (const PortHistory* end : {&sender_, &receiver_}) {
    if (const auto speed = end->level(Metric::SPEED_GBPS); speed > 0) return speed;
  }
  return planned_gbps_;
}

std::optional<double> LinkCounters::gbps(Interval interval) const {
  const auto bytes = from_either(*this, Metric::TX_BYTES, Metric::RX_BYTES, interval);
  return bytes ? std::optional(bytes->per_second() * 8e-9) : std::nullopt;
}

std::optional<double> LinkCounters::load(Interval interval) const {
  const auto carried = gbps(interval);
  const auto speed = speed_gbps();
  return carried && speed ? std::optional(std::min(1.0, *carried / *speed)) : std::nullopt;
}

std::optional<double> LinkCounters::packets(Interval interval) const {
  const auto count = from_either(*this, Metric::TX_PACKETS, Metric::RX_PACKETS, interval);
  return count ? std::optional(count->per_second() * to_seconds(interval.length())) : std::nullopt;
}

bool LinkCounters::was_interrupted(Interval interval) const {
  const Interval around{interval.from - kBesideAnInterruption, interval.to + kBesideAnInterruption};
  const auto is_near = [&](Interval it) { return it.to >= around.from && it.from <= around.to; };
  return std::any_of(sender_.interruptions().begin(), sender_.interruptions().end(), is_near) ||
         std::any_of(receiver_.interruptions().begin(), receiver_.interruptions().end(), is_near);
}

Count LinkCounters::sender_discards(Interval interval) const {
  return count_while_up(sender_, interval,
                        [](const Period& it) { return it.count(Metric::TX_DISCARDS); });
}

Count LinkCounters::receiver_discards(Interval interval) const {
  return count_while_up(receiver_, interval,
                        [](const Period& it) { return it.count(Metric::RX_DISCARDS); });
}

std::string format_amount(double count) {
  constexpr double kMost = 1e19;
  return format_count(static_cast<uint64_t>(std::clamp(std::round(count), 0.0, kMost)));
}

}  // namespace fabricscope::analyzer
