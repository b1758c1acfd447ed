#include "analyzer/port_plans/plan_request.h"

#include <fmt/format.h>

#include "analyzer/live_jobs/job_book.h"
#include "common/base/text.h"
#include "common/formats/host_list.h"

namespace fabricscope::analyzer {
namespace {

constexpr uint64_t kUsualPlannedBytes = uint64_t{1} << 30;

Result<std::vector<JobFlow>> flows_of_collective(const Routes& routes,
                                                 const api::PortPlanRequest& request) {
  static const std::map<std::string, TrafficPattern> patterns = {
      {"", TrafficPattern::kRing},
      {"ring", TrafficPattern::kRing},
      {"all-to-all", TrafficPattern::kAllToAll},
      {"rail-all-to-all", TrafficPattern::kRailAllToAll}};
  const auto pattern = patterns.find(request.collective());
  if (pattern == patterns.end()) {
    return fail("there is no collective '{}'; use ring, all-to-all or rail-all-to-all",
                printable(request.collective()));
  }
  auto hosts = expand_host_list(fmt::format("{}", fmt::join(request.hosts(), ",")));
  FABRICSCOPE_TRY(hosts);
  return flows_of(routes,
                  CollectiveTraffic{pattern->second,
                                    std::move(*hosts),
                                    {request.nics().begin(), request.nics().end()},
                                    request.bytes() == 0 ? kUsualPlannedBytes : request.bytes(),
                                    std::max(request.queue_pairs(), 1U)});
}

Result<std::vector<JobFlow>> listed_flows(const Routes& routes,
                                          const api::PortPlanRequest& request) {
  std::vector<NamedConnection> connections;
  for (const api::PortPlanRequest::Flow& it : request.flows()) {
    if (it.source_port() > UINT16_MAX)
      return fail("flow {}: there is no UDP port {}", connections.size() + 1, it.source_port());
    connections.push_back({it.src(), it.dst(), it.bytes() == 0 ? kUsualPlannedBytes : it.bytes(),
                           std::max(it.queue_pairs(), 1U),
                           static_cast<uint16_t>(it.source_port())});
  }
  return flows_of(routes, connections);
}

Result<std::vector<JobFlow>> flows_of_job(const Evidence& evidence, const RunningFlows& running,
                                          const std::string& id,
                                          std::vector<std::string>& warnings) {
  const auto job = evidence.jobs().jobs().find(id);
  if (job == evidence.jobs().jobs().end() || job->second.has_ended())
    return fail("no job '{}' is running; `fabricscope jobs` lists those that are", printable(id));
  if (job->second.declared.suspended()) return fail("job {} is suspended", printable(id));
  const std::span<const RunningFlow> known = running.of(id);
  if (known.empty()) {
    return fail("no connection of job {} is known; give its hosts and collective, or its flows",
                printable(id));
  }
  if (known.size() > kMostPlannedFlows)
    return fail("a plan holds at most {}", count_of(kMostPlannedFlows, "flow"));
  if (!known.front().is_declared) {
    warnings.emplace_back(
        "The flows are those of the job's queue pairs that could be matched. Those do not tell "
        "which way their data goes, so both ways are planned, and loads may be twice the real "
        "ones.");
  }
  std::vector<JobFlow> flows;
  for (const RunningFlow& it : known) {
    const bool again =
        !flows.empty() && flows.back().from == it.header.src && flows.back().to == it.header.dst;
    const uint32_t queue_pair = again ? flows.back().queue_pair + 1 : 0;
    flows.push_back({it.header.src, it.header.dst, kUsualPlannedBytes, queue_pair, it.header.port});
  }
  return flows;
}

Result<> check_traceable(const Evidence& evidence, PortId nic) {
  const Topology& topology = evidence.topology();
  const wire::Nic* registered = evidence.registered(nic);
  if (registered == nullptr || !evidence.is_attended(nic)) {
    return fail("no agent is running for {}, so its paths cannot be traced",
                topology.port_name(nic));
  }
  if (!registered->problem().empty())
    return fail("{} is not probing: {}", topology.port_name(nic), printable(registered->problem()));
  if (registered->transport() == wire::TRANSPORT_INFINIBAND) {
    return fail("{} is on InfiniBand, where forwarding tables choose paths and source ports do not",
                topology.port_name(nic));
  }
  if (registered->source_ports().rule() == wire::SourcePorts::RULE_UNKNOWN)
    return fail("the driver of {} does not let a source port be chosen", topology.port_name(nic));
  return {};
}

Result<> check_plannable(const Evidence& evidence, const JobFlow& flow) {
  const Topology& topology = evidence.topology();
  for (const PortId nic : {flow.from, flow.to}) {
    if (topology.device(topology.owner(far_end(nic))).is_stand_in()) {
      return fail("the switches behind {} do not show in traces, so its paths are not known",
                  topology.port_name(nic));
    }
  }
  if (!has_a_choice(evidence.routes(), flow)) return {};
  if (topology.owner(flow.from) == topology.owner(flow.to)) {
    return fail("{} and {} are on one host, and agents trace only between hosts",
                topology.port_name(flow.from), topology.port_name(flow.to));
  }
  FABRICSCOPE_TRY(check_traceable(evidence, flow.from));
  FABRICSCOPE_TRY(check_traceable(evidence, flow.to));
  if (evidence.nic(flow.from).peer_group == evidence.nic(flow.to).peer_group) return {};
  return fail("{} and {} differ in their transport or IP version", topology.port_name(flow.from),
              topology.port_name(flow.to));
}

}  // namespace

bool has_a_choice(const Routes& routes, const JobFlow& flow) {
  return !routes.path(flow.from, flow.to).exact();
}

Result<RequestedFlows> requested_flows(const Evidence& evidence, const RunningFlows& running,
                                       const api::PortPlanRequest& request) {
  const std::array given{!request.hosts().empty(), !request.flows().empty(),
                         !request.job().empty()};
  if (std::count(given.begin(), given.end(), true) != 1)
    return fail("a plan takes one of hosts, flows and a job");
  if (request.hosts().empty() && (!request.collective().empty() || !request.nics().empty() ||
                                  request.bytes() != 0 || request.queue_pairs() != 0))
    return fail("a collective, NICs, bytes and queue pairs go only with hosts");
  if (evidence.last_tick().sprayed())
    return fail("packets are sprayed or routed adaptively here, so no source port chooses a path");

  RequestedFlows requested;
  auto flows = given[0]   ? flows_of_collective(evidence.routes(), request)
               : given[1] ? listed_flows(evidence.routes(), request)
                          : flows_of_job(evidence, running, evidence.jobs().id_of(request.job()),
                                         requested.warnings);
  FABRICSCOPE_TRY(flows);
  requested.flows = std::move(*flows);
  bool over_udp = false;
  for (const JobFlow& flow : requested.flows) {
    FABRICSCOPE_TRY(check_plannable(evidence, flow));
    const wire::Nic* sender = evidence.registered(flow.from);
    over_udp |= sender != nullptr && sender->transport() == wire::TRANSPORT_UDP;
  }
  if (over_udp) {
    requested.warnings.emplace_back(
        "Agents trace over plain UDP, so these ports hold only for UDP to the agents' own "
        "destination port. Switches hash RoCE's packets, to port 4791, otherwise.");
  }
  return requested;
}

}  // namespace fabricscope::analyzer
