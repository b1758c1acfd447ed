#include "tests/bench/trial.h"

#include <algorithm>

#include <fmt/core.h>

#include "tests/bench/heap_meter.h"

namespace fabricscope::bench {
namespace {

// Faults go on for this long after the last is named, so that a second incident has time to open.
constexpr Duration kLinger = 30s;
constexpr Duration kStagger = 10s;
// A healed fault may still raise an incident, and a stale one must not pass for the next round's.
constexpr Duration kShortestRest = 30s;
constexpr Duration kLongestRest = 15min;
constexpr int kMostDraws = 1000;

sim::Options options_for(const Scenario& scenario, const sim::Fabric& fabric, uint64_t seed) {
  sim::Options options = scenario.options;
  options.fabric = fabric;
  options.seed = seed;
  return options;
}

std::vector<DeviceId> devices_of(const Topology& topology, const sim::Place& place) {
  if (place.is_device()) return {DeviceId{place.id}};
  return {topology.from_device(LinkId{place.id}), topology.to_device(LinkId{place.id})};
}

std::string headline(const api::Incident& incident) {
  constexpr int kMostShown = 5;
  std::string text = incident.kind();
  for (int at = 0; at < std::min(kMostShown, incident.suspects_size()); ++at) {
    const api::Suspect& suspect = incident.suspects(at);
    text += fmt::format(" {} ({:.3f})", suspect.name(), suspect.confidence());
  }
  if (incident.suspects_size() > kMostShown) {
    text += fmt::format(" and {} more", incident.suspects_size() - kMostShown);
  }
  return text;
}

}  // namespace

std::string incident_text(const api::Incident& incident) {
  std::string text = fmt::format("    {}\n    {}\n", headline(incident), incident.summary());
  for (const api::Evidence& it : incident.evidence()) text += fmt::format("    - {}\n", it.text());
  for (const api::Event& it : incident.timeline()) {
    const Time at{std::chrono::seconds(it.at().seconds())};
    text += fmt::format("    {:.0f} s: {}\n", to_seconds(at - sim::kBeginning), it.text());
  }
  return text;
}

Trial::Trial(const Scenario& scenario, const sim::Fabric& fabric, uint64_t seed,
             std::optional<std::string> command, Outcome& outcome)
    : scenario_(scenario),
      command_(std::move(command)),
      outcome_(outcome),
      dice_(seed),
      simulation_(options_for(scenario, fabric, dice_.next())) {
  heap_meter::reset();
  simulation_.on_analyzer = heap_meter::set_running;
  if (!outcome.rivals) return;
  observer_.emplace(simulation_.topology());
  simulation_.on_record = [this](const wire::Record& record) { observer_->read(record); };
}

void Trial::run(uint32_t faults) {
  warm_up();
  const Usage before = Usage::so_far(simulation_);
  for (uint32_t done = 0; done < faults; done += scenario_.at_once) {
    run_round(std::min(scenario_.at_once, faults - done));
  }
  Costs& costs = outcome_.costs;
  costs.troubled.add(before, Usage::so_far(simulation_));
  costs.analyzer_bytes = std::max(costs.analyzer_bytes, heap_meter::peak_bytes());
  costs.note_bursts(simulation_);
}

void Trial::warm_up() {
  outcome_.costs.warm_up = std::max(outcome_.costs.warm_up, simulation_.warm_up());
  const Usage before = Usage::so_far(simulation_);
  run_until([] { return false; }, scenario_.quiet);
  outcome_.costs.quiet.add(before, Usage::so_far(simulation_));
}

void Trial::run_round(uint32_t faults) {
  const std::vector<sim::Fault> drawn = draw_faults(faults);
  drained_ = reroute_near(drawn);
  std::vector<Truth> truths;
  for (const sim::Fault& fault : drawn) {
    simulation_.inject(fault);
    truths.push_back({fault, sim::expected_verdict(simulation_.topology(), fault),
                      simulation_.now() + fault.after});
  }
  if (observer_) observer_->begin_window();

  const Time earliest_end = simulation_.now() + scenario_.shortest;
  const auto all_named = [&] {
    return simulation_.now() >= earliest_end &&
           std::all_of(truths.begin(), truths.end(), [&](const Truth& it) { return is_named(it); });
  };
  run_until(all_named, kStagger + scenario_.patience);
  run_until([] { return false; }, kLinger);
  if (observer_) outcome_.rivals->judge(simulation_.topology(), observer_->observations(), truths);

  simulation_.heal();
  for (const sim::Place& cable : drained_) simulation_.undrain(cable);
  run_until([] { return false; }, kShortestRest);
  const auto all_resolved = [&] {
    return std::all_of(sightings_.begin(), sightings_.end(), [&](const Sighting& it) {
      return simulation_.is_about_noise(it.last) || it.last.state() == "resolved";
    });
  };
  run_until(all_resolved, kLongestRest);

  const Judgement judgement = judge(truths, sightings_, scenario_.blind);
  outcome_.score += judgement.score;
  if (command_) explain(judgement, truths);
  for (const Sighting& it : std::exchange(sightings_, {})) positions_[it.first.id()].reset();
}

std::vector<sim::Fault> Trial::draw_faults(uint32_t count) {
  std::vector<sim::Fault> faults;
  for (int draws = 0; faults.size() < count && draws < kMostDraws; ++draws) {
    sim::Fault fault = scenario_.draw({simulation_.topology(), dice_, faults});
    fault.after = dice_.between(Duration(), kStagger);
    if (is_fair(fault, faults)) faults.push_back(fault);
  }
  return faults;
}

// A fault that no agent could see, or that an open incident already names, would measure nothing.
bool Trial::is_fair(const sim::Fault& fault, const std::vector<sim::Fault>& earlier) const {
  const Topology& topology = simulation_.topology();
  const std::vector<DeviceId> own = devices_of(topology, fault.at);
  for (const DeviceId device : own) {
    if (topology.device(device).is_host && !simulation_.world().agents.is_running(device)) {
      return false;
    }
  }
  for (const sim::Fault& other : earlier) {
    const std::vector<DeviceId> theirs = devices_of(topology, other.at);
    const bool touches =
        std::find_first_of(own.begin(), own.end(), theirs.begin(), theirs.end()) != own.end();
    if (other.at == fault.at || (scenario_.apart && touches)) return false;
  }
  const std::string suspect = sim::expected_verdict(topology, fault).suspect;
  const std::vector<api::Incident> open = simulation_.open();
  return std::none_of(open.begin(), open.end(), [&](const api::Incident& it) {
    return !it.suspects().empty() && it.suspects(0).name() == suspect;
  });
}

std::vector<sim::Place> Trial::reroute_near(const std::vector<sim::Fault>& faults) {
  std::vector<sim::Place> drained;
  if (scenario_.rerouting == Scenario::Rerouting::kNone) return drained;
  const Topology& topology = simulation_.topology();
  for (const sim::Fault& fault : faults) {
    const DeviceId device = topology.from_device(LinkId{fault.at.id});
    if (scenario_.rerouting == Scenario::Rerouting::kRehash) {
      simulation_.rehash(sim::Place::device(topology, device));
      continue;
    }
    // Simulated fabrics list the lower end of a cable first.
    std::vector<PortId> uplinks = topology.device(device).ports;
    std::erase_if(uplinks,
                  [&](PortId it) { return number(it) % 2 == 1 || number(it) == fault.at.id; });
    drained.push_back(sim::Place::cable(link_from(dice_.any_of(uplinks))));
    simulation_.drain(drained.back());
  }
  return drained;
}

void Trial::run_until(const std::function<bool()>& done, Duration limit) {
  simulation_.run_until(
      [&] {
        look();
        return done();
      },
      limit);
  look();
}

// A cable that the scenario drained really is out of use, so saying so is neither a hit nor false.
bool Trial::is_a_side_effect(const api::Incident& incident) const {
  return simulation_.is_about_noise(incident) ||
         (incident.kind() == "link_down" &&
          std::any_of(drained_.begin(), drained_.end(), [&](const sim::Place& it) {
            return simulation_.name(it) == incident.suspects(0).name();
          }));
}

void Trial::look() {
  const auto note = [&](const api::Incident& incident) {
    const auto [entry, fresh] = positions_.try_emplace(incident.id(), sightings_.size());
    if (fresh) sightings_.push_back({simulation_.now(), incident});
    if (!entry->second) return;
    Sighting& sighting = sightings_[*entry->second];
    sighting.last = incident;
    sighting.about_noise = is_a_side_effect(sighting.first) && is_a_side_effect(incident);
  };
  const std::vector<api::Incident>& resolved = simulation_.resolved();
  for (; resolved_seen_ < resolved.size(); ++resolved_seen_) note(resolved[resolved_seen_]);
  for (const api::Incident& incident : simulation_.open()) note(incident);
}

bool Trial::is_named(const Truth& truth) const {
  return std::any_of(sightings_.begin(), sightings_.end(), [&](const Sighting& it) {
    return is_verdict(it.last, truth.verdict, scenario_.blind);
  });
}

void Trial::explain(const Judgement& judgement, const std::vector<Truth>& truths) const {
  const Score& score = judgement.score;
  const auto is_late = [&](size_t at) {
    return scenario_.deadline && score.times_to_name[at] > scenario_.deadline->within;
  };
  if (judgement.missed.empty() && judgement.unfounded.empty() && score.unresolved == 0 &&
      (!scenario_.deadline || score.share_named_within(scenario_.deadline->within) == 1)) {
    return;
  }
  const auto seconds = [](Time at) { return to_seconds(at - sim::kBeginning); };
  fmt::print("\n{}\n", *command_);
  for (size_t at = 0; at < truths.size(); ++at) {
    const Duration time = score.times_to_name[at];
    fmt::print(
        "  {} at {:.1f} s: {}\n",
        time == Duration::max()
            ? "MISSED"
            : fmt::format("{} in {:.1f} s", is_late(at) ? "LATE" : "named", to_seconds(time)),
        seconds(truths[at].began_at), sim::describe(simulation_.topology(), truths[at].fault));
  }
  for (size_t at = 0; at < sightings_.size(); ++at) {
    const Sighting& it = sightings_[at];
    const bool unfounded =
        std::count(judgement.unfounded.begin(), judgement.unfounded.end(), at) > 0;
    if (!unfounded && (it.about_noise || it.last.state() == "resolved")) continue;
    fmt::print("  {} at {:.0f} s: {}\n{}", unfounded ? "FALSE" : "UNRESOLVED",
               seconds(it.opened_at), headline(it.first), incident_text(it.last));
  }
}

}  // namespace fabricscope::bench
