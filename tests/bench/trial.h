#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "tests/bench/costs.h"
#include "tests/bench/rivals.h"
#include "tests/bench/scenarios.h"

namespace fabricscope::bench {

struct Outcome {
  Score score;
  Costs costs;
  // Absent where they are not run.
  std::optional<Rivals> rivals;
};

// One scenario on one fabric: a warm-up, and then rounds in which a few faults are injected,
// named or not, healed, and given time to resolve.
class Trial {
 public:
  // `command` is what reproduces the trial; given one, it prints each miss and false incident.
  Trial(const Scenario& scenario, const sim::Fabric& fabric, uint64_t seed,
        std::optional<std::string> command, Outcome& outcome);

  void run(uint32_t faults);

 private:
  void warm_up();
  void run_round(uint32_t faults);
  std::vector<sim::Fault> draw_faults(uint32_t count);
  bool is_fair(const sim::Fault& fault, const std::vector<sim::Fault>& earlier) const;
  // Returns the cables that it has drained.
  std::vector<sim::Place> reroute_near(const std::vector<sim::Fault>& faults);
  void run_until(const std::function<bool()>& done, Duration limit);
  bool is_a_side_effect(const api::Incident& incident) const;
  void look();
  bool is_named(const Truth& truth) const;
  void explain(const Judgement& judgement, const std::vector<Truth>& truths) const;

  const Scenario& scenario_;
  std::optional<std::string> command_;
  Outcome& outcome_;
  sim::Dice dice_;
  sim::Simulation simulation_;
  std::optional<Observer> observer_;
  // The incidents of this round, and the position of every incident so far; none once judged.
  std::vector<sim::Place> drained_;  // in this round
  std::vector<Sighting> sightings_;
  std::map<std::string, std::optional<size_t>> positions_;
  size_t resolved_seen_ = 0;
};

// Several lines, each indented.
std::string incident_text(const api::Incident& incident);

}  // namespace fabricscope::bench
