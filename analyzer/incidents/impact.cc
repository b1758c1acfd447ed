#include "analyzer/incidents/impact.h"

#include "analyzer/detect/loop_loss.h"
#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/job_paths/network_verdict.h"
#include "analyzer/live_jobs/job_book.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// What the severity rests on.
struct Stakes {
  bool jobs_are_known = false;
  std::vector<std::string> jobs;  // that it has been in the way of
  std::string suffering;          // one of them, whose own signals show it
  bool has_paged_for_jobs = false;
  bool lacks_capacity = false;
  bool is_sprayed_round = false;
  size_t broken_hosts = 0;  // if they are too many
};

struct Rating {
  const char* severity;
  std::string reason;
};

bool breaks_its_suspect(const api::Incident& incident) {
  return incident.kind() == "link_down" ||
         (incident.base_severity() == "page" && !is_about_load(incident) &&
          !is_about_a_job(incident) && incident.kind() != "pfc_storm");
}

// A fault of a cable between the switches of a plane, which the transport and the denylist avoid.
bool is_sprayed_round(const Evidence& evidence, const api::Incident& incident,
                      const Component& place) {
  const std::string& kind = incident.kind();
  if (evidence.loops().planes().count() == 0 || place.is_device() ||
      (kind != "link_down" && kind != "link_flap" && kind != "black_hole" &&
       kind != "packet_loss" && kind != "corruption"))
    return false;
  const Topology& topology = evidence.topology();
  return std::ranges::all_of(place.ports(topology), [&](PortId it) {
    return !topology.is_nic(it) && !topology.is_nic(far_end(it)) &&
           evidence.loops().planes().can_loop(it);
  });
}

// Jobs that users declare, or that only their processes tell of, may be a few among many.
bool knows_what_runs(const Evidence& evidence) {
  return evidence.last_tick().scheduler_problems().empty() &&
         std::ranges::any_of(evidence.jobs().jobs(), [](const auto& it) {
           const std::string& source = it.second.declared.source();
           return source == "slurm" || source == "kubernetes";
         });
}

Rating rate_load(const api::Incident& incident, const Stakes& stakes) {
  if (incident.base_severity() == "page" && !stakes.suffering.empty())
    return {"page", fmt::format("It drops packets, and job {} suffers from it.", stakes.suffering)};
  if (incident.base_severity() == "page" && stakes.has_paged_for_jobs)
    return {"page", "It drops packets, and a job has suffered from it."};
  return {"ticket",
          "Queues are normal in training. They page only if they drop 1% of the packets "
          "and a job suffers."};
}

Rating rate_fault(const api::Incident& incident, const Stakes& stakes) {
  const api::Impact& impact = incident.impact();
  if (!stakes.suffering.empty())
    return {"page", fmt::format("Job {} suffers from it.", stakes.suffering)};
  if (stakes.lacks_capacity) {
    return {"page", fmt::format("{} has {} of its uplink capacity left.", impact.capacity_at(),
                                format_percent(impact.capacity_left()))};
  }
  if (incident.kind() == "pfc_storm") return {"page", "A pause storm spreads to all traffic."};
  const bool is_grave = incident.base_severity() == "page";
  if (is_grave && !stakes.jobs.empty()) {
    return {"page", fmt::format("It has been in the way of job{} {}, or may have been.",
                                stakes.jobs.size() == 1 ? "" : "s", list_of(stakes.jobs, 3))};
  }
  if (stakes.has_paged_for_jobs) return {"page", "It has hurt a job, and is not over."};
  if (!is_grave) return {"ticket", "No job is known to suffer from it, and it can wait."};
  if (stakes.broken_hosts > 0) {
    return {"page",
            fmt::format("{} have a broken NIC or link.", count_of(stakes.broken_hosts, "host"))};
  }
  if (!stakes.jobs_are_known)
    return {"page", "It would hurt any job that meets it, and no scheduler says what runs."};
  return {"ticket", "No job runs across it. It will page if one does."};
}

Rating rate_incident(const api::Incident& incident, const Stakes& stakes) {
  if (stakes.is_sprayed_round) {
    return stakes.lacks_capacity || !stakes.suffering.empty() || stakes.has_paged_for_jobs
               ? rate_fault(incident, stakes)
               : Rating{"info", "A spraying transport goes round it, and has capacity to spare."};
  }
  if (incident.base_severity() == "info") return {"info", "It is not known to do harm."};
  if (is_about_a_job(incident)) {
    return incident.base_severity() == "page" ? Rating{"page", "The job has stopped."}
                                              : Rating{"ticket", "The job may still be running."};
  }
  return is_about_load(incident) ? rate_load(incident, stakes) : rate_fault(incident, stakes);
}

void weigh_jobs(const Evidence& evidence, const JobFabric& job_fabric, api::Incident& incident,
                Stakes& stakes) {
  const auto& jobs = evidence.jobs().jobs();
  uint32_t running = 0;
  size_t hosts = 0;
  for (const std::string& id : incident.affected_jobs()) {
    stakes.jobs.push_back(printable(id));
    const auto found = jobs.find(id);
    if (found == jobs.end()) continue;
    const LiveJob& job = found->second;
    const auto& charged = job_fabric.network_of(job).incidents();
    if (std::ranges::count(charged, incident.id()) > 0 && JobState(job, evidence.now()).suffers())
      stakes.suffering = printable(id);
    running += job.has_ended() ? 0 : 1;
    hosts += job.has_ended() ? 0 : job.hosts.size();
  }
  if (stakes.jobs_are_known || running > 0) incident.mutable_impact()->set_jobs_hurt(running);
  incident.mutable_impact()->set_job_hosts(static_cast<uint32_t>(hosts));
}

}  // namespace

bool is_about_load(const api::Incident& incident) {
  const std::string& kind = incident.kind();
  return kind == "congestion" || kind == "flow_collision" || kind == "latency" ||
         kind.ends_with("_polarization");
}

bool lacks_capacity(const api::Impact& impact, const ImpactOptions& options) {
  return impact.has_capacity_left() && impact.capacity_left() < options.least_capacity;
}

void ImpactAssessor::survey(const Evidence& evidence, std::span<const stored::Tracked> tracked) {
  if (std::exchange(generation_, evidence.generation()) != evidence.generation()) tiers_.reset();
  shares_left_.clear();
  broken_hosts_.clear();
  capacities_.clear();
  for (const stored::Tracked& it : tracked) {
    const api::Incident& incident = it.incident();
    if (incident.state() != "open") continue;
    if (!tiers_) tiers_.emplace(evidence.topology());
    const bool is_only_degraded = incident.kind() == "degraded_port";
    const auto place = first_suspect(evidence.topology(), incident);
    const bool is_denied = place && is_on_the_denylist(evidence, *place);
    if ((!is_only_degraded && !is_denied && !breaks_its_suspect(incident)) ||
        incident.suspects(0).confidence() < options_.least_confidence)
      continue;
    if (place) lose(evidence, *place, is_only_degraded && !is_denied);
    for (const std::string& name : it.companions()) {
      if (const auto cable = Component::find(evidence.topology(), "link", name))
        lose(evidence, *cable, is_only_degraded);
    }
  }
  jobs_are_known_ = knows_what_runs(evidence);
}

void ImpactAssessor::lose(const Evidence& evidence, const Component& component,
                          bool is_only_degraded) {
  const Topology& topology = evidence.topology();
  for (const PortId port : component.ports(topology)) {
    double share = 0;
    if (is_only_degraded) {
      const PortHistory* read = evidence.ports().find(port);
      const auto gbps = read == nullptr ? std::nullopt : read->level(Metric::SPEED_GBPS);
      const double full = topology.speed_gbps(port).value_or(gbps ? read->best().speed_gbps() : 0);
      share = gbps && full > 0 ? std::min(*gbps / full, 1.0) : 1;
    }
    double& left = shares_left_.try_emplace(Component::cable(link_from(port)), 1).first->second;
    left = std::min(left, share);
    for (const PortId end : {port, far_end(port)}) {
      if (share == 0 && topology.is_nic(end)) broken_hosts_.insert(topology.owner(end));
    }
  }
}

bool ImpactAssessor::leads_up(const Topology& topology, PortId port) const {
  return tiers_ && !topology.is_nic(port) &&
         !topology.device(topology.owner(far_end(port))).is_stand_in() &&
         tiers_->of(topology.owner(far_end(port))) > tiers_->of(topology.owner(port));
}

// By speed, unless that of some uplink is not known.
double ImpactAssessor::capacity_left(const Topology& topology, DeviceId device) {
  const auto [entry, fresh] = capacities_.try_emplace(device);
  if (!fresh) return entry->second;
  const std::vector<PortId>& ports = topology.device(device).ports;
  const bool by_speed = std::ranges::all_of(
      ports, [&](PortId it) { return !leads_up(topology, it) || topology.speed_gbps(it); });
  double all = 0;
  double left = 0;
  for (const PortId port : ports) {
    if (!leads_up(topology, port)) continue;
    const double size = by_speed ? topology.speed_gbps(port).value_or(1) : 1;
    const auto lost = shares_left_.find(Component::cable(link_from(port)));
    all += size;
    left += size * (lost == shares_left_.end() ? 1 : lost->second);
  }
  return entry->second = left / all;
}

void ImpactAssessor::weigh_place(const Topology& topology, const Component& place,
                                 api::Impact& impact) {
  std::set<DeviceId> hosts;
  for (const PortId port : place.ports(topology)) {
    for (const PortId end : {port, far_end(port)}) {
      if (topology.is_nic(end)) hosts.insert(topology.owner(end));
      if (!leads_up(topology, end)) continue;
      const DeviceId below = topology.owner(end);
      const double left = capacity_left(topology, below);
      if (impact.has_capacity_left() && left >= impact.capacity_left()) continue;
      impact.set_capacity_left(left);
      impact.set_capacity_at(topology.device(below).name);
    }
  }
  impact.set_hosts(static_cast<uint32_t>(hosts.size()));
}

void ImpactAssessor::assess(const Evidence& evidence, const JobFabric& job_fabric,
                            api::Incident& incident) {
  const Topology& topology = evidence.topology();
  Stakes stakes{.jobs_are_known = jobs_are_known_};
  // A job that has died of it, or a loss that hovers about a limit, must not end the page.
  stakes.has_paged_for_jobs = incident.severity() == "page" && !incident.affected_jobs().empty() &&
                              !lacks_capacity(incident.impact(), options_);
  incident.clear_impact();
  api::Impact& impact = *incident.mutable_impact();
  weigh_jobs(evidence, job_fabric, incident, stakes);
  bool is_denied = false;
  if (const auto place = first_suspect(topology, incident); place && !is_about_a_job(incident)) {
    weigh_place(topology, *place, impact);
    is_denied = is_on_the_denylist(evidence, *place);
    stakes.is_sprayed_round = is_sprayed_round(evidence, incident, *place);
  }
  stakes.lacks_capacity =
      lacks_capacity(impact, options_) &&
      (is_denied || breaks_its_suspect(incident) || incident.kind() == "degraded_port");
  if (impact.hosts() > 0 && broken_hosts_.size() >= options_.fewest_hosts &&
      static_cast<double>(broken_hosts_.size()) > options_.most_hosts_share * topology.host_count())
    stakes.broken_hosts = broken_hosts_.size();
  Rating rating = rate_incident(incident, stakes);
  incident.set_severity(rating.severity);
  impact.set_reason(std::move(rating.reason));
}

}  // namespace fabricscope::analyzer
