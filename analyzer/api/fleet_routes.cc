#include "analyzer/api/fleet_routes.h"

#include "proto/fleet.pb.h"

namespace fabricscope::analyzer {
namespace {

constexpr Duration kPassOnLimit = 20s;

template <class Reply>
Task<http::Response> pass_on(asio::io_context& io, const http::Peer& collector,
                             const http::Request& request) {
  http::Client client(io, collector);
  Reply reply;
  http::CallResult called;
  if (request.method == "GET") {
    called = co_await client.get(request.path, reply, kPassOnLimit);
  } else {
    api::FleetOrder order;
    auto refusal = http::decode_order(request, order);
    if (!refusal) refusal = http::tidy_order(request, *order.mutable_by(), *order.mutable_reason());
    if (refusal) co_return *refusal;
    called = co_await client.post(request.path, order, reply, kPassOnLimit);
  }
  if (called) co_return http::reply(request, reply);
  const http::CallError& error = called.error();
  if (error.status == 400 || error.status == 409)
    co_return http::refusal(error.status, error.message);
  co_return http::refusal(502, fmt::format("the analyzer cannot ask the collector at {}: {}",
                                           collector.text(), error.message));
}

}  // namespace

void add_fleet_routes(http::Server& server, asio::io_context& io, const http::Peer& collector) {
  const auto probing = [&](const auto& it) { return pass_on<api::Probing>(io, collector, it); };
  const auto agents = [&](const auto& it) { return pass_on<api::Enrolments>(io, collector, it); };
  server.route_waiting("GET", "/v1/probes", probing);
  for (const char* path : {"/v1/probes/pause", "/v1/probes/resume", "/v1/probes/rotate-key"})
    server.route_waiting("POST", path, probing);
  server.route_waiting("GET", "/v1/agents", agents);
  for (const char* path : {"/v1/agents/forget", "/v1/agents/revoke"})
    server.route_waiting("POST", path, agents);
}

}  // namespace fabricscope::analyzer
