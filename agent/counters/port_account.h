#pragma once

#include <optional>

#include <boost/container/flat_map.hpp>

#include "agent/counters/counter.h"

namespace fabricscope::agent {

// Turns one port's readings into periods. Quiet readings are gathered into one period a minute;
// trouble, the reading after it and a change of state each go at once, as a period of their own.
class PortAccount {
 public:
  static constexpr Duration kQuietPeriod = 1min;
  // Less than a restarted analyzer reads back.
  static constexpr Duration kRestateEvery = 5min;
  // No rate is given across a longer gap between readings.
  static constexpr Duration kLongestGap = 90s;

  // Adds the periods that are due to `report`. Returns whether they should not wait.
  bool add(Time now, PortReading reading, bool restarted, wire::CounterReport& report);

  const boost::container::flat_map<MetricKey, Counter>& counters() const { return counters_; }
  // The last reading, without its counts.
  const PortReading& latest() const { return latest_; }

 private:
  // NOLINTNEXTLINE(bugprone-exception-escape): flat_map's move throws only between allocators.
  struct Stretch {
    Time from;
    Time to;
    uint64_t counted = 0;
    uint64_t saturated = 0;
    boost::container::flat_map<MetricKey, uint64_t> counts;
    bool reset = false;

    bool has_trouble() const;
  };

  Stretch step(Time now, const PortReading& reading, bool restarted);
  void count_link_downs(const PortReading& reading, Stretch& stretch) const;
  bool state_differs(bool exact_levels) const;
  wire::PortPeriod& write(const Stretch& stretch, wire::CounterReport& report) const;
  void write_state(Time now, wire::PortState& state);

  boost::container::flat_map<MetricKey, Counter> counters_;
  boost::container::flat_map<MetricKey, Counter> missing_;  // as each was when it last went
  PortReading latest_;
  std::optional<Time> read_at_;
  std::optional<Stretch> quiet_;  // not yet reported
  bool was_troubled_ = false;
  PortReading stated_;  // the levels and facts last reported
  Time stated_at_;
};

}  // namespace fabricscope::agent
