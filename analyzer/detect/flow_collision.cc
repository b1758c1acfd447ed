#include "analyzer/detect/flow_collision.h"

#include <algorithm>

#include "analyzer/counters/link_counters.h"
#include "analyzer/hashing/fair_share.h"
#include "analyzer/live_jobs/job_book.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kMostFlowsTold = 16;

// The links between switches on which it tells of a queue: one, or the two of a cable.
std::vector<LinkId> queued_trunks(const Topology& topology, const api::Incident& incident) {
  const std::string_view kind = symptom_kind(incident);
  if ((kind != "latency" && kind != "congestion") || incident.suspects(0).type() != "link")
    return {};
  const auto suspect = first_suspect(topology, incident);
  if (!suspect) return {};
  const PortId port = from_port(LinkId{suspect->id});
  if (topology.is_nic(port) || topology.is_nic(far_end(port)) || joins_stand_in(topology, port))
    return {};
  return suspect->directions();
}

struct SharedBytes {
  double link_gbps = 0;
  double senders_gbps = 0;
  // The link's load over that of the busiest sender, each as a share of its speed.
  double over_any_sender = 0;
};

std::optional<SharedBytes> count_shared_bytes(const Evidence& evidence, const Rivalry& rivalry,
                                              Interval window) {
  const auto carried = LinkCounters(evidence, rivalry.link).gbps(window);
  if (!carried) return std::nullopt;
  std::set<PortId> senders;
  for (const RunningFlow& it : rivalry.on_link) senders.insert(it.header.src);
  SharedBytes bytes{*carried};
  double busiest = 0;
  for (const PortId nic : senders) {
    const auto sent = LinkCounters(evidence, link_from(nic)).gbps(window);
    if (!sent) return std::nullopt;
    bytes.senders_gbps += *sent;
    busiest = std::max(busiest, *sent / rivalry.speed_gbps(evidence, link_from(nic)));
  }
  if (busiest > 0)
    bytes.over_any_sender = *carried / rivalry.speed_gbps(evidence, rivalry.link) / busiest;
  return bytes;
}

bool are_all_declared(std::span<const RunningFlow> flows) {
  return std::all_of(flows.begin(), flows.end(),
                     [](const RunningFlow& it) { return it.is_declared; });
}

std::vector<std::string> jobs_among(std::span<const RunningFlow> flows) {
  std::set<std::string> ids;
  for (const RunningFlow& it : flows) ids.insert(*it.job);
  return {ids.begin(), ids.end()};
}

std::string colliding_flows_text(const Topology& topology, const Rivalry& rivalry) {
  std::vector<std::string> flows(rivalry.on_link.size());
  for (size_t at = 0; at < std::min(flows.size(), kMostFlowsTold); ++at) {
    const auto& [header, job, is_declared] = rivalry.on_link[at];
    flows[at] = fmt::format("{} to {} from port {} (job {})", topology.port_name(header.src),
                            topology.port_name(header.dst), header.port, printable(*job));
  }
  return fmt::format("Traces put these on {}: {}.{}", topology.link_name(rivalry.link),
                     list_of(flows, kMostFlowsTold),
                     are_all_declared(rivalry.on_link)
                         ? ""
                         : " Queue pairs do not tell which way their data goes, so some "
                           "may send only acknowledgements here.");
}

std::string collision_cost_text(const Evidence& evidence, const Rivalry& rivalry, double delay) {
  std::string text = fmt::format(
      "While they all send, each takes {:.1f} times as long as it would spread evenly, and a "
      "collective waits for its slowest flow.",
      delay);
  for (const std::string& id : jobs_among(rivalry.on_link)) {
    const LiveJob& job = evidence.jobs().jobs().at(id);
    if (job.slow_hosts.empty() || !job.pace || !job.pace->slowdown) continue;
    text += fmt::format(" Job {} is {:.2f} times as slow as it was.", printable(id),
                        *job.pace->slowdown);
  }
  return text;
}

// `chance` is that of one link getting so many flows.
void describe_collision(const Topology& topology, const Rivalry& rivalry, double chance,
                        bool is_chance, Finding& finding) {
  const std::vector<std::string> jobs = jobs_among(rivalry.on_link);
  const std::string& hub = topology.device(rivalry.hub).name;
  api::Incident& incident = finding.description;
  finding.add_evidence("symptom", incident.summary() + ".");
  incident.set_kind(FlowCollisions::kKind);
  incident.set_summary(fmt::format("{} of {} {} collide on {}",
                                   count_of(rivalry.on_link.size(), "flow"),
                                   jobs.size() == 1 ? "job" : "jobs", printable(list_of(jobs, 3)),
                                   topology.link_name(rivalry.link)));
  incident.set_advice(fmt::format(
      "Leave the hardware alone. {} `fabricscope plan ports --job ID` finds source ports that keep "
      "a job's flows apart. Where ports cannot be set, use more queue pairs for each connection.",
      is_chance ? "A new hash seed would only move the collisions."
                : "First see whether `fabricscope balance` shows an uneven hash at " + hub +
                      ", or the job gives its flows the same ports."));
  incident.mutable_affected_jobs()->Assign(jobs.begin(), jobs.end());
  finding.add_evidence("flows", colliding_flows_text(topology, rivalry));
  finding.add_evidence(
      "chance",
      fmt::format("{} has {} on {} such links, and none on {} of them. A fair hash gives a link {} "
                  "or more {} of the time, so chance {} it.",
                  hub, count_of(rivalry.flows.size(), "flow"), rivalry.rivals.size(),
                  rivalry.unused, rivalry.on_link.size(), format_percent(chance),
                  is_chance ? "explains" : "does not explain"));
}

}  // namespace

std::vector<Rivalry> FlowCollisions::rivalries_at(const Evidence& evidence,
                                                  const api::Incident& incident) {
  std::vector<Rivalry> rivalries;
  if (evidence.jobs().jobs().empty() || evidence.last_tick().sprayed()) return rivalries;
  for (const LinkId link : queued_trunks(evidence.topology(), incident)) {
    if (std::exchange(updated_at_, evidence.now()) != evidence.now()) {
      running_.update(evidence);
      // No port reaches a link that polarization starves, so it is no rival either.
      out_ = find_links_out_of_use(evidence, {});
      links_examined_ = 0;
    }
    if (++links_examined_ > options_.most_links) break;
    if (auto rivalry = Rivalry::at(evidence, running_, out_, link))
      rivalries.push_back(std::move(*rivalry));
  }
  return rivalries;
}

bool FlowCollisions::explain(const Evidence& evidence, const api::Incident* open,
                             Finding& finding) {
  for (const Rivalry& rivalry : rivalries_at(evidence, finding.description)) {
    if (retell(evidence, rivalry, finding)) return true;
  }
  return open == nullptr || open->kind() != kKind ||
         queued_trunks(evidence.topology(), finding.description).empty() ||
         evidence.now() - from_timestamp(open->last_seen_at()) > options_.outlasted_by;
}

bool FlowCollisions::retell(const Evidence& evidence, const Rivalry& rivalry,
                            Finding& finding) const {
  const auto flows = static_cast<uint32_t>(rivalry.flows.size());
  const auto sharing = static_cast<uint32_t>(rivalry.on_link.size());
  if (sharing < 2 || rivalry.rivals.size() < 2 ||
      static_cast<double>(rivalry.untraced) > options_.most_untraced * flows)
    return false;
  const double speed = rivalry.speed_gbps(evidence, rivalry.link);
  double capacity = 0;
  for (const LinkId it : rivalry.rivals) capacity += rivalry.speed_gbps(evidence, it);
  const auto bytes = count_shared_bytes(evidence, rivalry,
                                        {evidence.now() - options_.counted_over, evidence.now()});
  if (bytes && (bytes->link_gbps < options_.least_load * speed ||
                bytes->over_any_sender < options_.least_overload ||
                bytes->link_gbps > options_.most_over_senders * bytes->senders_gbps))
    return false;
  double overload = rivalry.demand_gbps(evidence, running_, rivalry.on_link) / speed;
  if (!are_all_declared(rivalry.on_link)) {
    // Half of them carry nothing, and the rest twice their share. Only counters tell how many do.
    if (!bytes) return false;
    overload = std::min(2 * overload, bytes->over_any_sender);
  }
  const double delay =
      overload / std::max(1.0, rivalry.demand_gbps(evidence, running_, rivalry.flows) / capacity);
  if (delay < options_.least_overload) return false;

  const double chance = chance_of_at_least(sharing, flows, speed / capacity);
  describe_collision(evidence.topology(), rivalry, chance,
                     chance * static_cast<double>(rivalry.rivals.size()) >= options_.least_chance,
                     finding);
  if (bytes) {
    finding.add_evidence("bytes", fmt::format("The link is {:.1f} times as busy as the busiest of "
                                              "the NICs that send them.",
                                              bytes->over_any_sender));
  }
  finding.add_evidence("cost", collision_cost_text(evidence, rivalry, delay));
  return true;
}

void FlowCollisions::ask(const Evidence& evidence, std::span<const stored::Tracked> tracked,
                         wire::ProbeRequest& request) {
  if (evidence.now() - asked_at_ < options_.ask_every) return;
  links_examined_ = 0;
  std::set<Header> wanted;
  for (const stored::Tracked& it : tracked) {
    for (const Rivalry& rivalry : rivalries_at(evidence, it.incident())) {
      asked_at_ = evidence.now();
      for (const RunningFlow& flow : rivalry.candidates) {
        const LookedUp* traced = evidence.lookups().of_a_job(flow.header);
        if (flow.header.port != 0 && wanted.size() < options_.most_lookups &&
            (traced == nullptr || evidence.now() - traced->at >= options_.retrace_after))
          wanted.insert(flow.header);
      }
    }
  }
  for (const Header& header : wanted) *request.add_lookups() = header.question(true);
}

}  // namespace fabricscope::analyzer
