#include "analyzer/evidence/port_table.h"

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

using Sign = PortTable::Sign;

// Most ports of a busy fabric pause and mark a little. These lie well below any detector's limits.
constexpr double kFewestPausesPerGigabit = 10;
constexpr double kSlowestGbps = 10;
constexpr double kLeastPausedShare = 0.05;
constexpr double kLeastMarkedShare = 0.05;
// A report's clock offset is an estimate.
constexpr Duration kMostAhead = 10s;

std::optional<Sign> sign_of(const Period& period, Metric::Id metric, double speed_gbps) {
  const double count = period.count(metric).value_or(0);
  const auto above = [&](double least, Sign sign) {
    return count > least ? std::optional(sign) : std::nullopt;
  };
  switch (metric) {
    case Metric::RX_ERRORS:
    case Metric::RX_CRC_ERRORS:
    case Metric::RX_SYMBOL_ERRORS:
    case Metric::FEC_UNCORRECTABLE_BLOCKS:
      return above(0, Sign::kErrors);
    case Metric::LINK_DOWNS:
      return above(0, Sign::kLinkDowns);
    case Metric::RX_DISCARDS:
    case Metric::TX_DISCARDS:
      return above(0, Sign::kDiscards);
    case Metric::TX_ECN_MARKS:
      return above(kLeastMarkedShare * period.count(Metric::TX_PACKETS).value_or(count),
                   Sign::kMarks);
    case Metric::RX_PAUSE_FRAMES:
    case Metric::TX_PAUSE_FRAMES:
    case Metric::RX_PFC_FRAMES:
    case Metric::TX_PFC_FRAMES:
      return above(kFewestPausesPerGigabit * speed_gbps * period.seconds(), Sign::kPauses);
    case Metric::RX_PAUSE_MICROSECONDS:
    case Metric::TX_PAUSE_MICROSECONDS:
    case Metric::RX_PFC_MICROSECONDS:
    case Metric::TX_PFC_MICROSECONDS:
      return above(kLeastPausedShare * 1e6 * period.seconds(), Sign::kPauses);
    case Metric::PFC_WATCHDOG_TRIPS:
      return above(0, Sign::kPauses);
    case Metric::RETRANSMITS:
    case Metric::ACK_TIMEOUTS:
    case Metric::RX_SEQUENCE_NAKS:
    case Metric::RX_OUT_OF_SEQUENCE:
      return above(0, Sign::kRetries);
    default:
      return std::nullopt;
  }
}

auto settings_of(const PortHistory& port) {
  return std::tuple(port.facts().model(), port.facts().firmware(),
                    port.level(Metric::PFC_PRIORITIES));
}

}  // namespace

void PortTable::add(Time at, const std::string& reader, std::optional<DeviceId> host,
                    Duration offset, const wire::CounterReport& report) {
  const bool of_switch = !report.switch_name().empty();
  const auto device = of_switch ? topology_.find_device(report.switch_name()) : host;
  if (!device || topology_.device(*device).is_host == of_switch) return;
  const auto nic = of_switch ? std::nullopt : topology_.find_port(*device, report.source());
  if (!of_switch && !nic) return;

  SourceState healthy;
  if (nic && report.problem().empty()) nics_with_problems_.erase(*nic);
  SourceState& source = of_switch                  ? switches_[*device]
                        : report.problem().empty() ? healthy
                                                   : nics_with_problems_[*nic];
  source.reader = reader;
  source.protocol = of_switch ? printable(report.source()) : "nic";
  source.problem = printable(report.problem());
  source.failed = report.failed();
  source.heard_at = at;
  if (!report.failed()) source.read_at = at;

  for (const wire::PortPeriod& it : report.ports()) {
    const Interval span{from_micros(it.from_us()) + offset, from_micros(it.to_us()) + offset};
    const auto port = topology_.match_port(*device, it.port());
    if (!port) source.stray_port = printable(it.port());
    if (port && span.to < at + kMostAhead && span.to > at - PortHistory::kMemory)
      add_period(*port, span, it);
  }
}

void PortTable::add_period(PortId port, Interval span, const wire::PortPeriod& period) {
  ports_.resize(topology_.link_count());
  std::unique_ptr<PortHistory>& history = ports_[index(port)];
  if (!history) {
    history = std::make_unique<PortHistory>();
    known_.push_back(port);
  }
  const auto before = period.has_state() ? std::optional(settings_of(*history)) : std::nullopt;
  const std::string serial = history->facts().transceiver();
  const Period* kept = history->add(span, period);
  if (before) {
    if (topology_.is_nic(port) && *before != settings_of(*history)) ++setting_changes_;
    down_.erase(port);
    if (history->level(Metric::UP) == 0) down_.insert(port);
  }
  note_far_end(port, serial, kept);
  if (kept != nullptr) note_signs(port, *kept);
}

// Where the far end gives no serial number, any link-down may have been a change of transceiver.
void PortTable::note_far_end(PortId port, const std::string& serial_before, const Period* period) {
  PortHistory& own = *ports_[index(port)];
  PortHistory* far = ports_[index(far_end(port))].get();
  if (far != nullptr && !serial_before.empty() && serial_before != own.facts().transceiver())
    far->forget_best_signal(own.read_at());
  const bool far_is_known = far != nullptr && !far->facts().transceiver().empty();
  if (!far_is_known && period != nullptr && period->count(Metric::LINK_DOWNS) > 0)
    own.forget_best_signal(own.read_at());
}

void PortTable::note_signs(PortId port, const Period& period) {
  has_pfc_counters_ |=
      (period.counted & (bit_of(Metric::RX_PFC_FRAMES) | bit_of(Metric::TX_PFC_FRAMES))) != 0;
  const double speed_gbps = find(port)->level(Metric::SPEED_GBPS).value_or(kSlowestGbps);
  for (const auto& [key, count] : period.counts) {
    if (const auto sign = sign_of(period, key.metric(), speed_gbps))
      signs_[index(*sign)][port] = period.span.to;
  }
}

PortTable::ByName PortTable::release() && {
  ByName all;
  for (const PortId port : known_)
    all.ports.emplace_back(topology_.port_name(port), std::move(ports_[index(port)]));
  for (const auto& [device, state] : switches_)
    all.sources.emplace_back(topology_.device(device).name, state);
  for (const auto& [nic, state] : nics_with_problems_)
    all.sources.emplace_back(topology_.port_name(nic), state);
  return all;
}

void PortTable::adopt(ByName&& earlier) {
  for (auto& [name, history] : earlier.ports) {
    const auto port = topology_.port_named(name);
    if (!port) continue;
    ports_.resize(topology_.link_count());
    ports_[index(*port)] = std::move(history);
    known_.push_back(*port);
    if (find(*port)->level(Metric::UP) == 0) down_.insert(*port);
    for (const Period& it : find(*port)->periods()) note_signs(*port, it);
  }
  for (const auto& [name, state] : earlier.sources) {
    if (const auto device = topology_.find_device(name)) {
      switches_[*device] = state;
    } else if (const auto nic = topology_.port_named(name)) {
      nics_with_problems_[*nic] = state;
    }
  }
}

void PortTable::on_tick(Time now) {
  now_ = now;
  for (auto& ports : signs_) {
    std::erase_if(ports, [&](const auto& it) { return now - it.second > kSignMemory; });
  }
}

const SourceState* PortTable::source_of(PortId port) const {
  const auto state_in = [](const auto& sources, auto id) {
    const auto found = sources.find(id);
    return found == sources.end() ? nullptr : &found->second;
  };
  return topology_.is_nic(port) ? state_in(nics_with_problems_, port)
                                : state_in(switches_, topology_.owner(port));
}

const PortHistory* PortTable::current(PortId port) const {
  const PortHistory* history = find(port);
  if (history == nullptr || now_ - history->read_at() > kStaleAfter) return nullptr;
  const SourceState* source = source_of(port);
  return source != nullptr && source->failed ? nullptr : history;
}

}  // namespace fabricscope::analyzer
