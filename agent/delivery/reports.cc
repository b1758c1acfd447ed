#include "agent/delivery/reports.h"

#include <algorithm>

#include "common/counters/vocabulary.h"

namespace fabricscope::agent {
namespace {

bool port_has_trouble(const wire::PortPeriod& period) {
  for (int at = 0; at < std::min(period.keys_size(), period.counts_size()); ++at) {
    const auto key = MetricKey::from_code(period.keys(at));
    if (key && info_of(key->metric()).is_trouble && period.counts(at) > 0) return true;
  }
  const wire::PortState& state = period.state();
  for (int at = 0; at < std::min(state.keys_size(), state.levels_size()); ++at) {
    if (state.keys(at) == MetricKey(Metric::UP).code() && state.levels(at) == 0) return true;
  }
  return period.reset();
}

}  // namespace

bool has_trouble(const wire::Report& report) {
  const auto of_flow = [](const wire::FlowTrouble& it) {
    return !it.lost().empty() || !it.retracted().empty() || it.late() > 0;
  };
  // A new spell of listening follows a restart, a stall, an overflow or a NIC's return.
  const auto of_nic = [&](const wire::NicReport& it) {
    return it.send_failures() > 0 || it.burst_probes() > 0 ||
           it.listening_since_us() > report.start_us();
  };
  const auto of_source = [](const wire::CounterReport& it) {
    return std::ranges::any_of(it.ports(), port_has_trouble);
  };
  return report.sequence() == 1 || report.stopping() || report.stalls() > 0 ||
         report.has_registration() || !report.receipts().empty() ||
         std::ranges::any_of(report.troubles(), of_flow) ||
         std::ranges::any_of(report.nics(), of_nic) ||
         std::ranges::any_of(report.counters(), of_source);
}

void shift_times(wire::Report& report, Duration by) {
  const auto moved = [&](int64_t micros) { return std::max<int64_t>(0, micros + by.count()); };
  report.set_start_us(moved(report.start_us()));
  report.set_end_us(moved(report.end_us()));
  for (wire::NicReport& nic : *report.mutable_nics())
    nic.set_listening_since_us(moved(nic.listening_since_us()));
  for (wire::CounterReport& source : *report.mutable_counters()) {
    for (wire::PortPeriod& period : *source.mutable_ports()) {
      period.set_from_us(moved(period.from_us()));
      period.set_to_us(moved(period.to_us()));
    }
  }
}

}  // namespace fabricscope::agent
