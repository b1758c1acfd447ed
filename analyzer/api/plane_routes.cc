#include "analyzer/api/plane_routes.h"

#include "analyzer/circuits/circuit_plan.h"
#include "analyzer/job_paths/leaf_demand.h"
#include "analyzer/planes/denylist.h"
#include "analyzer/planes/plane_health.h"
#include "common/base/text.h"
#include "common/daemon/event_loop.h"
#include "common/formats/host_list.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kUsualNicsListed = 64;
constexpr size_t kMostNicsListed = 4096;
// Short enough for proxies that drop idle connections.
constexpr Duration kDenylistWait = 20s;
constexpr Duration kDenylistLookEvery = 20ms;

std::optional<http::Response> refuse_without_planes(const Sources& sources) {
  if (auto refusal = refuse_before_a_topology(sources)) return refusal;
  if (sources.engine.evidence().loops().planes().count() > 0) return std::nullopt;
  return http::refusal(409, "the topology has no srv6_block, so no loop probes are sent");
}

http::Response show_planes(const Sources& sources, const http::Request& request) {
  const size_t most =
      parse_number<size_t>(request.parameter("limit", std::to_string(kUsualNicsListed)))
          .value_or(0);
  if (most == 0 || most > kMostNicsListed)
    return http::refusal(400, fmt::format("limit must be from 1 to {}", kMostNicsListed));
  if (auto refusal = refuse_without_planes(sources)) return *refusal;
  const Evidence& evidence = sources.engine.evidence();
  std::vector<DeviceId> hosts;
  if (const std::string list = request.parameter("hosts"); !list.empty()) {
    const auto names = expand_host_list(list);
    if (!names) return http::refusal(400, "hosts: " + names.error().message);
    for (const std::string& name : *names) {
      const auto host = evidence.topology().host_named(name);
      if (!host) return http::refusal(404, host.error().message);
      hosts.push_back(*host);
    }
  }
  return reply(sources, request, describe_planes(evidence, hosts, most));
}

Task<http::Response> show_denylist(const Sources& sources, const http::Request& request) {
  const std::string src = request.parameter("src");
  const std::string dst = request.parameter("dst");
  if (src.empty() != dst.empty()) co_return http::refusal(400, "src and dst go together");
  if (auto refusal = refuse_without_planes(sources)) co_return *refusal;
  const Evidence& evidence = sources.engine.evidence();
  const std::string held = request.parameter("after");
  const auto moment = [&] {
    return std::tuple(evidence.generation(), evidence.now(), evidence.loops().changes());
  };
  const SmoothClock clock;
  const Time deadline = clock.now() + kDenylistWait;
  while (clock.now() < deadline && held == denylist_version(evidence)) {
    for (const auto seen = moment(); seen == moment() && clock.now() < deadline;)
      co_await sleep_for(kDenylistLookEvery);
  }
  api::Denylist list = describe_denylist(evidence);
  if (const auto added = src.empty() ? Result<>() : add_paths_between(evidence, src, dst, list);
      !added)
    co_return http::refusal(400, added.error().message);
  co_return reply(sources, request, std::move(list));
}

http::Response plan_circuits_of_jobs(const Sources& sources, const http::Request& request) {
  if (auto refusal = refuse_before_a_topology(sources)) return *refusal;
  const Evidence& evidence = sources.engine.evidence();
  const auto pods = circuits::Pods::of(evidence.topology());
  if (!pods) return http::refusal(409, pods.error().message);
  RunningFlows flows;
  flows.update(evidence);
  const JobDemand demand = demand_of_jobs(evidence, *pods, flows);
  if (demand.traffic.empty()) {
    return http::refusal(409,
                         "no running job is known to send between leaves. That takes its queue "
                         "pairs or its declared flows");
  }
  api::CircuitPlan plan = circuits::plan_circuits(
      circuits::in_whole_links(pods->shape(), demand.traffic), pods->wiring());
  pods->add_names(plan);
  if (!demand.unknown_jobs.empty()) {
    plan.add_warnings(fmt::format("It leaves out the jobs whose connections are not known: {}.",
                                  printable(list_of(demand.unknown_jobs))));
  }
  return reply(sources, request, std::move(plan));
}

}  // namespace

void add_plane_routes(http::Server& server, const Sources& sources) {
  using Request = const http::Request&;
  server.route("GET", "/v1/planes", [&](Request it) { return show_planes(sources, it); });
  server.route_waiting("GET", "/v1/denylist",
                       [&](Request it) { return show_denylist(sources, it); });
  server.route("GET", "/v1/plan/circuits",
               [&](Request it) { return plan_circuits_of_jobs(sources, it); });
}

void describe_plane_metrics(const Evidence& evidence, Scrape& scrape) {
  // A topology of many small islands must not make series without end.
  constexpr int kMostPlanesScraped = 64;
  const api::Planes view = describe_planes(evidence, {}, 0);
  for (int at = 0; at < std::min(view.planes_size(), kMostPlanesScraped); ++at) {
    const api::PlaneHealth& plane = view.planes(at);
    const std::string number = std::to_string(plane.plane());
    scrape.gauge("plane_capacity_ratio", "The share of a plane's capacity that is not denied.",
                 plane.capacity_left(), {{"plane", number}});
    for (const auto& [kind, count] :
         {std::pair("nic", &plane.nic_links()), {"uplink", &plane.uplinks()}}) {
      for (const auto& [state, cables] :
           {std::pair("good", count->all() - count->denied() - count->unprobed()),
            {"denied", count->denied()},
            {"unknown", count->unprobed()}}) {
        scrape.gauge("plane_cables", "A plane's cables, by what loop probes show of them.", cables,
                     {{"plane", number}, {"kind", kind}, {"state", state}});
      }
    }
  }
}

}  // namespace fabricscope::analyzer
