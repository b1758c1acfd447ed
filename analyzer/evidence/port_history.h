#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "analyzer/evidence/tally.h"
#include "common/counters/vocabulary.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// What a port counted from one report to the next.
struct Period {
  Interval span;
  uint64_t counted = 0;  // these two are masks of metrics
  uint64_t saturated = 0;
  bool reset = false;
  std::vector<std::pair<MetricKey, uint64_t>> counts;

  // Nothing if it was not counted, which is not the same as 0.
  std::optional<double> count(Metric::Id metric) const;
  // The same for its busiest priority, lane or queue, or for the port if it tells none apart.
  std::optional<double> greatest(Metric::Id metric) const;
  bool overlaps(Interval other) const { return span.to > other.from && span.from < other.to; }
  double seconds() const { return to_seconds(span.length()); }
};

// One metric over some periods.
struct Count {
  double total = 0;
  Duration over{};       // for which it was counted
  uint32_t periods = 0;  // in which it moved
  Interval seen;         // from the first of those to the last

  // From the end of the first of those to the start of the last. One burst has none to speak of,
  // however often the port is read.
  Duration apart{};
  Time first_read_at;

  void add(const Period& period, double count);
  double per_second() const { return over > Duration() ? total / to_seconds(over) : 0; }
};

// The recent counts of one port, and its present state.
class PortHistory {
 public:
  static constexpr Duration kMemory = 15min;
  // A lane this dark is one that the link does not use.
  static constexpr double kUnlitDbm = -30;

  using ByIndex = std::map<uint8_t, double>;

  // `span` is on the log's clock. Returns the period as kept; null if its time was already told.
  const Period* add(Interval span, const wire::PortPeriod& period);

  // Oldest first.
  const std::vector<Period>& periods() const { return periods_; }
  // These take whole each period that overlaps the interval.
  std::optional<Count> count(Metric::Id metric, Interval interval) const;
  double total(Metric::Id metric, Interval interval) const;  // 0 if it was not counted
  ByIndex by_index(Metric::Id metric, Interval interval) const;
  // The metrics that are stuck at their ceiling now.
  uint64_t saturated() const { return periods_.empty() ? 0 : periods_.back().saturated; }

  // Whether it is being counted, or for a level, is known.
  bool has(Metric::Id metric) const;
  // When its link went down or changed, or it was reset; oldest first.
  const std::vector<Interval>& interruptions() const { return interruptions_; }

  Time read_at() const { return read_at_; }
  // When its link, speed or any other exact level last changed, or was first told.
  Time changed_at() const { return changed_at_; }
  const wire::PortFacts& facts() const { return facts_; }
  std::span<const std::pair<MetricKey, float>> levels() const { return levels_; }
  std::optional<double> level(MetricKey key) const;
  ByIndex lit_lanes(Metric::Id power) const;
  // The lane that receives least, and its dBm.
  std::optional<std::pair<uint8_t, double>> weakest_lane() const;
  // As the port states it, or from the bits corrected in the last few minutes.
  std::optional<double> pre_fec_ber() const;
  const stored::PortBest& best() const { return best_; }
  // Another transmitter may be weaker than the last, and sound all the same.
  void forget_best_signal(Time now);

 private:
  void set_state(const wire::PortState& state);
  void note_best();

  std::vector<Period> periods_;
  uint64_t ever_counted_ = 0;  // a mask of metrics; most of a healthy port's stay at 0
  std::vector<Interval> interruptions_;
  std::vector<std::pair<MetricKey, float>> levels_;  // in order
  wire::PortFacts facts_;
  stored::PortBest best_;
  Time read_at_;
  Time changed_at_;
};

// Makes `best` the better of the two in each respect, if they are of one transceiver.
void merge_best(stored::PortBest& best, const stored::PortBest& other);

}  // namespace fabricscope::analyzer
