#pragma once

#include <optional>

#include "analyzer/api/balance.h"
#include "analyzer/metrics/census.h"

namespace fabricscope::analyzer {

// The analyzer's series about the fabric, its incidents and its jobs.
//
// A small fabric is looked at for each scrape. A large one would hold the diagnosis up for too
// long, so its census takes a step with each tick for as long as scrapes keep coming, and a scrape
// states the last one that was finished.
class FabricMetrics {
 public:
  // The most ticks that a census takes to see every device.
  static constexpr size_t kCensusTicks = 50;
  // An older one is not stated.
  static constexpr Duration kCensusKeptFor = 3min;
  static constexpr Duration kScrapesExpectedWithin = 5min;

  explicit FabricMetrics(const SeriesLimits& limits = {}) : limits_(limits) {}

  void on_tick(const Engine& engine);
  // `open` are the incidents as people see them. Evidence that is not `current` would read as a
  // healthy fabric, so only they are stated then.
  void describe(const Engine& engine, std::span<const api::Incident> open, bool current,
                Scrape& scrape);

 private:
  struct Finished {
    Time at;
    Gauges gauges;
  };

  bool is_small(const Evidence& evidence) const {
    return Census::work_of(evidence) <= limits_.work_at_once;
  }

  void advance_census(const Engine& engine);
  void advance_balance(const Engine& engine);

  SeriesLimits limits_;
  Time scraped_at_;
  std::optional<Census> under_way_;
  std::optional<BalanceSurvey> balancing_;
  Finished census_;
  Finished balance_;
};

}  // namespace fabricscope::analyzer
