#pragma once

#include "tests/sim/simulation.h"

namespace fabricscope::bench {

// What a stretch of simulated time has cost.
struct Usage {
  Duration simulated{};
  sim::CpuCosts cpu;
  sim::ProbeTotals probes;

  static Usage so_far(const sim::Simulation& simulation) {
    return {simulation.elapsed(), simulation.cpu(), simulation.world().traffic.totals()};
  }

  void add(const Usage& from, const Usage& to) {
    simulated += to.simulated - from.simulated;
    cpu.analyzer += to.cpu.analyzer - from.cpu.analyzer;
    cpu.collector += to.cpu.collector - from.cpu.collector;
    cpu.model += to.cpu.model - from.cpu.model;
    probes.routine += to.probes.routine - from.probes.routine;
    probes.burst += to.probes.burst - from.probes.burst;
  }

  double seconds_per_ten(Duration spent) const {
    return simulated > Duration() ? 10 * to_seconds(spent) / to_seconds(simulated) : 0;
  }
  double burst_share() const {
    return probes.routine > 0
               ? static_cast<double>(probes.burst) / static_cast<double>(probes.routine)
               : 0;
  }
};

// Over the runs of one scenario. Peaks are those of the worst run.
struct Costs {
  Usage quiet;
  Usage troubled;
  Duration warm_up{};
  size_t analyzer_bytes = 0;
  // Probes a second that bursts added, and their budget in the same run.
  struct Peak {
    uint32_t rate = 0;
    uint32_t budget = 0;

    void raise(const Peak& other) {
      if (uint64_t{other.rate} * budget >= uint64_t{rate} * other.budget) *this = other;
    }
  };
  Peak per_nic;
  Peak in_all;

  void note_bursts(const sim::Simulation& simulation) {
    const sim::BurstPeaks& peaks = simulation.world().agents.burst_peaks();
    const wire::Tick& tick = simulation.last_tick();
    per_nic.raise({std::max(peaks.sent_by_nic, peaks.answered_by_nic), tick.burst_rate_per_nic()});
    in_all.raise({peaks.in_all, tick.burst_rate()});
  }
};

}  // namespace fabricscope::bench
