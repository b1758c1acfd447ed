#include "tests/on_call/training.h"

#include <fmt/core.h>

namespace fabricscope::sim {
namespace {

constexpr int kTrainingJobs = 3;
constexpr double kShareOverloaded = 0.05;

}  // namespace

void schedule(Simulation& sim, const std::map<std::string, std::vector<std::string>>& jobs) {
  std::vector<wire::Job> listed;
  for (const auto& [id, hosts] : jobs) {
    wire::Job& job = listed.emplace_back();
    job.set_id(id);
    job.set_source("slurm");
    job.mutable_hosts()->Add(hosts.begin(), hosts.end());
  }
  sim.collector().follow_scheduler(sim.now(), "slurm", std::move(listed));
}

Training::Training(Simulation& sim, bool has_pfc, uint64_t seed)
    : sim_(sim), has_pfc_(has_pfc), dice_(seed) {}

void Training::place_jobs() {
  const Topology& topology = sim_.topology();
  std::map<std::string, std::vector<std::string>> jobs;
  for (const Device& it : topology.devices()) {
    if (it.is_host)
      jobs[fmt::format("{}", second_ + dice_.below(kTrainingJobs))].push_back(it.name);
  }
  schedule(sim_, jobs);
  storage_ = dice_.any_of(topology.nics());
  overloaded_.clear();
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const LinkId link{id};
    if (topology.is_nic(from_port(link)) || !dice_.chance(kShareOverloaded)) continue;
    const double loss = overloaded_[link] = has_pfc_ ? 0 : dice_.log_between(1e-6, 3e-3);
    sim_.inject({.kind = FaultKind::kLatency,
                 .at = Place::link(link),
                 .delay = dice_.log_between(20us, 400us),
                 .lasting = kPlacementLasts});
    if (loss > 0) sim_.inject({.at = Place::link(link), .loss = loss, .lasting = kPlacementLasts});
  }
}

void Training::load_links(bool is_communicating, bool is_checkpointing) {
  const Topology& topology = sim_.topology();
  Counters& counters = sim_.counters();
  std::set<DeviceId> backed_up;
  for (const auto& [link, loss] : overloaded_) backed_up.insert(topology.from_device(link));
  double dropped = 0;
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const LinkId link{id};
    const bool is_full =
        overloaded_.contains(link) || (is_checkpointing && to_port(link) == storage_);
    const bool feeds_the_incast =
        is_checkpointing && topology.to_device(link) == topology.owner(far_end(storage_));
    double paused = 0;
    if (has_pfc_ && !is_full && feeds_the_incast) {
      paused = dice_.between(0.6, 0.85);
    } else if (has_pfc_ && !is_full && is_communicating &&
               backed_up.contains(topology.to_device(link))) {
      paused = dice_.between(0.02, 0.3);
    }
    const bool is_busy = is_communicating || is_full || feeds_the_incast;
    counters.set_paused(link, paused);
    counters.set_load(link, is_full ? 0.99 : is_busy ? dice_.between(0.9, 1) * (1 - paused) : 0.05);
    if (topology.is_nic(from_port(link))) continue;
    const double packets = counters.packets_per_second(link);
    auto& rates = counters.port(from_port(link)).per_second;
    rates[{Metric::TX_ECN_MARKS, Counters::kPriority}] =
        is_busy ? packets * dice_.between(0.02, 0.4) : 0;
    const auto overload = overloaded_.find(link);
    dropped += rates[Metric::TX_DISCARDS] =
        overload == overloaded_.end() ? 0 : packets * overload->second;
  }
  for (const PortId nic : topology.nics()) {
    auto& rates = counters.port(nic).per_second;
    rates[Metric::RX_CNPS] = is_communicating ? 20'000 : 0;
    rates[Metric::RX_SEQUENCE_NAKS] = rates[Metric::RX_OUT_OF_SEQUENCE] =
        dropped / static_cast<double>(topology.nics().size());
  }
}

std::map<std::string, std::map<std::string, std::string>> Training::run_for(Duration duration) {
  std::map<std::string, std::map<std::string, std::string>> seen;
  for (const int64_t end = second_ + duration / 1s; second_ < end; ++second_) {
    const Duration into_placement = second_ * 1s % kPlacementLasts;
    if (into_placement == Duration()) place_jobs();
    load_links(second_ % 5 != 0,
               into_placement >= 10min && into_placement < 10min + kCheckpointLasts);
    sim_.run_for(1s);
    for (const api::Incident& it : sim_.open()) seen[it.severity()][it.id()] = it.kind();
  }
  for (const auto& [id, kind] : seen["page"]) seen["ticket"].erase(id);
  for (const char* graver : {"page", "ticket"}) {
    for (const auto& [id, kind] : seen[graver]) seen["info"].erase(id);
  }
  return seen;
}

}  // namespace fabricscope::sim
