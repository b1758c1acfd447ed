#include "tests/bench/causes.h"

#include <fmt/core.h>

#include "tests/bench/heap_meter.h"
#include "tests/bench/tables.h"
#include "tests/sim/storm.h"

namespace fabricscope::bench {
namespace {

constexpr Duration kFaultLasts = 150s;
constexpr Duration kResolvedWithin = 10min;
// Until the last fault has left every window.
constexpr Duration kRestBetweenFaults = 5min;

struct Cause {
  const char* name;
  const char* kind;
  const char* advice;  // how it begins
  double least_loss;
  double most_loss;
  Metric::Id counted_as;
};

constexpr std::array kCauses = {
    Cause{"0.2 to 20% loss, with FEC errors", "corruption", "Clean or replace", 0.002, 0.2,
          Metric::FEC_UNCORRECTABLE_BLOCKS},
    Cause{"The same, with output discards", "congestion", "Leave the hardware alone", 0.002, 0.2,
          Metric::TX_DISCARDS},
    Cause{"The same, counted nowhere", "packet_loss", "Leave the cable alone", 0.002, 0.2,
          Metric::UNSPECIFIED},
    Cause{"1e-7 to 1e-5, with FEC errors", "corruption", "Clean or replace", 1e-7, 1e-5,
          Metric::FEC_UNCORRECTABLE_BLOCKS},
    Cause{"A pause storm from a NIC", "pfc_storm", "Look at this receiver", 0, 0,
          Metric::UNSPECIFIED},
};

// One fault, in force for as long as this lives.
class CausedFault {
 public:
  CausedFault(sim::Simulation& sim, const Cause& cause, sim::Dice& dice)
      : sim_(sim), cause_(cause), storm_(sim) {
    const Topology& topology = sim.topology();
    if (cause.most_loss == 0) {
      const PortId nic = topology.nics()[dice.next() % topology.nics().size()];
      storm_.start_at(nic);
      suspect_ = topology.port_name(nic);
      return;
    }
    link_ = LinkId{static_cast<uint32_t>(dice.next() % topology.link_count())};
    suspect_ = topology.link_name(link_);
    const double loss =
        std::exp(dice.between(std::log(cause.least_loss), std::log(cause.most_loss)));
    sim.inject({.at = sim::Place::link(link_), .loss = loss});
    count(loss);
  }
  CausedFault(const CausedFault&) = delete;
  CausedFault& operator=(const CausedFault&) = delete;

  void heal() {
    storm_.end();
    sim_.heal();
    count(0);
  }
  bool is_named_by(const api::Incident& it) const {
    return it.kind() == cause_.kind && it.suspects(0).name() == suspect_ &&
           it.advice().starts_with(cause_.advice);
  }

 private:
  void count(double loss) {
    if (cause_.counted_as == Metric::UNSPECIFIED) return;
    const PortId end = cause_.counted_as == Metric::TX_DISCARDS ? from_port(link_) : to_port(link_);
    sim_.counters().port(end).per_second[cause_.counted_as] =
        loss * sim_.counters().packets_per_second(link_);
  }

  sim::Simulation& sim_;
  const Cause& cause_;
  sim::Storm storm_;
  LinkId link_{};
  std::string suspect_;
};

// How long it took to be named; nothing unless it had one incident, which was right at its end.
std::optional<Duration> try_cause(sim::Simulation& sim, const Cause& cause, sim::Dice& dice,
                                  Usage& usage, bool verbose) {
  const size_t resolved_before = sim.resolved().size();
  const Usage before = Usage::so_far(sim);
  CausedFault fault(sim, cause, dice);
  const auto is_named = [&] {
    const std::vector<api::Incident> open = sim.open();
    return std::any_of(open.begin(), open.end(),
                       [&](const api::Incident& it) { return fault.is_named_by(it); });
  };
  const Duration took = sim.run_until(is_named, kFaultLasts);
  sim.run_for(kFaultLasts - took);
  usage.add(before, Usage::so_far(sim));
  fault.heal();
  const bool resolved = sim.run_until_resolved(kResolvedWithin) < kResolvedWithin;
  sim.run_for(kRestBetweenFaults + dice.between(0s, 10s));

  std::vector<api::Incident> incidents = sim.all();
  incidents.erase(incidents.begin(), incidents.begin() + static_cast<ptrdiff_t>(resolved_before));
  std::erase_if(incidents, [&](const api::Incident& it) { return sim.is_about_noise(it); });
  if (resolved && incidents.size() == 1 && fault.is_named_by(incidents[0])) return took;
  if (verbose) fmt::print("  MISSED {}\n", cause.name);
  for (const api::Incident& it : incidents) fmt::print("{}", verbose ? incident_text(it) : "");
  return std::nullopt;
}

}  // namespace

void run_causes(uint32_t nics, uint32_t faults_per_cause, uint64_t seed, bool verbose) {
  const sim::Fabric fabric{sim::Shape::kThreeTier, nics};
  heap_meter::reset();
  sim::Simulation sim({.fabric = fabric, .seed = seed, .counters = sim::CounterOptions()});
  sim.on_analyzer = heap_meter::set_running;
  sim::Dice dice(~seed);
  sim.warm_up();
  const Usage before = Usage::so_far(sim);
  sim.run_for(analyzer::PortHistory::kMemory);
  Usage quiet;
  quiet.add(before, Usage::so_far(sim));
  fmt::print(
      "\ncauses: {}, with {} ports read; when quiet, the analyzer takes {:.1f} ms per 10 s and "
      "{:.1f} MB\n",
      label_of(fabric), sim.topology().link_count(),
      1000 * quiet.seconds_per_ten(quiet.cpu.analyzer),
      static_cast<double>(heap_meter::peak_bytes()) / 1e6);
  for (const Cause& cause : kCauses) {
    std::vector<Duration> times;
    Usage usage;
    for (uint32_t round = 0; round < faults_per_cause; ++round) {
      if (const auto took = try_cause(sim, cause, dice, usage, verbose)) times.push_back(*took);
    }
    std::sort(times.begin(), times.end());
    fmt::print("{:34} {} of {} right", cause.name, times.size(), faults_per_cause);
    if (!times.empty())
      fmt::print(", after a median of {} and at most {}", format_duration(times[times.size() / 2]),
                 format_duration(times.back()));
    fmt::print("; analyzer {:.1f} ms per 10 s\n", 1000 * usage.seconds_per_ten(usage.cpu.analyzer));
  }
}

}  // namespace fabricscope::bench
