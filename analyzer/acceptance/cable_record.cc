#include "analyzer/acceptance/cable_record.h"

#include "analyzer/acceptance/question.h"
#include "analyzer/acceptance/stamps.h"

namespace fabricscope::acceptance {
namespace {

// Each report's times are corrected by its own estimate of the agent's clock.
constexpr Duration kClockJitter = 1s;
// A restarted analyzer may date one loss of carrier a little differently.
constexpr Duration kSameCarrierLoss = 1s;

Duration overlap_of(Interval a, Interval b) {
  return std::max(Duration(), std::min(a.to, b.to) - std::max(a.from, b.from));
}

void add_end(Interval run, const api::CableReadings& all, const api::EndReading& reading,
             CableRecord::End& end) {
  for (const api::CountedPeriod& it : reading.periods()) {
    if (from_stamp(it.to()) <= from_stamp(all.at()) - kSettledAfter) end.settled.add(run, it);
  }
  // An analyzer that has lost its history has nothing to put in the place of the newest.
  if (!reading.periods().empty() &&
      from_stamp(reading.periods().rbegin()->to()) >= end.counts.until) {
    end.counts = end.settled;
    for (const api::CountedPeriod& it : reading.periods()) end.counts.add(run, it);
  }
  end.probes += {reading.probes_sent(), reading.probes_lost()};
  end.probes_set_aside += reading.probes_set_aside();
  if (reading.probes_sent() + reading.probes_set_aside() > 0)
    end.probed += overlap_of(run, {from_stamp(all.probes_from()), from_stamp(all.probes_to())});
}

}  // namespace

void Counts::add(Interval run, const api::CountedPeriod& period) {
  const Interval span{from_stamp(period.from()), from_stamp(period.to())};
  if (span.to <= until || span.from + span.length() / 2 < until) return;
  const Time from = span.from - until <= kClockJitter ? until : span.from;
  until = span.to;
  const Duration part = overlap_of(run, {from, span.to});
  if (part == Duration()) return;
  // Trouble has a period of one reading. If the run began in that, it may have been over by then.
  const bool began_earlier = span.from < run.from;
  const auto count = [&](Sum& sum, bool counted, double value) {
    if (counted && !period.reset()) sum.over += part;
    if (value == 0) return;
    if (sum.total == 0) sum.first_at = span.to;
    sum.last_at = span.to;
    sum.total += value;
  };
  read += part;
  resets += period.reset() ? 1 : 0;
  const double damaged = began_earlier ? 0 : period.errors();
  count(errors, period.has_errors(), period.errors_in_doubt() ? 0 : damaged);
  errors_in_doubt += period.errors_in_doubt() ? damaged : 0;
  count(link_downs, period.has_link_downs(), began_earlier ? 0 : period.link_downs());
  const double share =
      period.reset() ? 0 : std::min(1.0, to_seconds(part) / to_seconds(span.length()));
  count(rx_bytes, period.has_rx_bytes(), share * period.rx_bytes());
  count(tx_bytes, period.has_tx_bytes(), share * period.tx_bytes());
}

void CableRecord::add(Interval run, const api::CableReadings& all,
                      const std::set<std::string>& looked_at, const api::CableReading& reading) {
  const Time at = from_stamp(all.at());
  const Time before = std::exchange(read_at, at);
  add_end(run, all, reading.near(), ends[0]);
  add_end(run, all, reading.far(), ends[1]);

  // A diagnosis may move to another cable. An incident that is no longer told of has been resolved.
  std::erase_if(blames, [&](const auto& it) { return looked_at.contains(it.first); });
  for (auto& [id, blame] : blames) blame.set_open(false);
  for (const api::Blame& it : reading.blames()) {
    if (!it.incident().empty()) blames[it.incident()] = it;
  }
  for (const auto& stamp : reading.carrier_lost_at()) {
    const Time lost_at = from_stamp(stamp);
    if (!run.contains(lost_at) || lost_at <= carrier_lost_at + kSameCarrierLoss) continue;
    ++carrier_losses;
    carrier_lost_at = lost_at;
  }
  if (state_at >= run.to) return;
  if (!reading.agent_problem().empty()) {
    unattended += overlap_of(run, {before, at});
    agent_problem = reading.agent_problem();
  }
  state = reading;
  state_at = at;
  state.mutable_near()->clear_periods();
  state.mutable_far()->clear_periods();
}

}  // namespace fabricscope::acceptance
