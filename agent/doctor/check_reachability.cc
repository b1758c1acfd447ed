// The way to the collector, the ways into the fabric, and the local agent.
#include <set>

#include <boost/asio/co_spawn.hpp>

#include "agent/doctor/checks.h"
#include "agent/doctor/routes.h"
#include "common/base/text.h"

namespace fabricscope::agent::doctor {
namespace {

constexpr Duration kLocalAgentLimit = 3s;

Finding judge_refusal(const Facts& facts, const std::string& collector) {
  const Contact& contact = facts.contact;
  const std::optional<Contact::Reply>& reply =
      contact.with_certificate ? contact.with_certificate : contact.with_token;
  const http::CallError error = reply ? reply->error() : http::CallError();
  if (error.status != 401 && error.status != 403) {
    return failed(fmt::format("{} does not answer as a collector: {}", collector, error.message),
                  "set `collector` to the collector's own port, 7410 by default, and run the same "
                  "release there");
  }
  const std::string seen = fmt::format("{} turns this host away", collector);
  if (!facts.config.daemon.credentials_dir.empty()) return skipped(seen, "see certificates");
  return failed(seen + ": " + error.message,
                "set `credentials_dir` to a copy of the folder agent/ of its credentials and use "
                "https://; if it has a token and no TLS, set `collector_token_file`");
}

Finding judge_collector(const Facts& facts) {
  const Contact& contact = facts.contact;
  const http::Url& url =
      facts.credentials ? facts.credentials->collector.url : facts.config.daemon.collector;
  const std::string collector = facts.credentials ? url.text() : url.authority();
  switch (contact.stopped_at) {
    case Contact::Step::kResolve:
      return failed(fmt::format("the name {} does not resolve: {}", url.host, contact.cause),
                    "correct `collector` in the config, or add the name to DNS or /etc/hosts");
    case Contact::Step::kConnect:
      return failed(fmt::format("cannot connect to {}: {}", collector, contact.cause),
                    fmt::format("check `collector` in the config; that the collector runs, with a "
                                "`listen` that this host can reach; and that firewalls pass TCP {}",
                                url.port));
    case Contact::Step::kHandshake:
      return failed(
          fmt::format("{} connects, but does not speak TLS: {}", collector, contact.cause),
          "give the collector a `credentials_dir`, or use http:// and none here");
    case Contact::Step::kCredentials:
    case Contact::Step::kTrust:
      return skipped(collector + " connects, but cannot be asked", "see certificates");
    case Contact::Step::kAsk:
      return judge_refusal(facts, collector);
    case Contact::Step::kDone:
      break;
  }
  const std::string& name = facts.config.name;
  if (facts.plan.in_topology())
    return ok(fmt::format("{} answers, and its topology has {}", collector, name));
  if (facts.knows_ports) return ok(collector + " answers, and discovers its topology");
  if (!facts.config.switches.empty()) return ok(collector + " answers this poller");
  return failed(fmt::format("{} answers, but its topology has no host named {}", collector, name),
                "add this host to the topology, or set `name` to what it is called there");
}

std::set<IpAddress> peers_of(const NicChoice& nic, const wire::Plan& plan) {
  std::set<IpAddress> peers;
  for (const auto* flows : {&plan.probed(), &plan.answered()}) {
    for (const wire::Plan::Flow& flow : *flows) {
      // A scout's peer is not known to be in reach.
      if (flow.scout() || std::cmp_greater_equal(flow.port(), plan.ports_size()) ||
          plan.ports(static_cast<int>(flow.port())).name() != nic.port)
        continue;
      const auto peer = IpAddress::from_bytes(flow.peer().address());
      if (peer && peer->is_v4() == nic.address.is_v4()) peers.insert(*peer);
    }
  }
  return peers;
}

Finding judge_routes(const NicChoice& nic, const wire::Plan& plan) {
  if (nic.transport == wire::TRANSPORT_INFINIBAND) return ok("routed by the subnet manager");
  if (nic.address.is_loopback()) return ok("on loopback, which needs no route");
  const std::string add_route = fmt::format(
      "`ip route add FABRIC_PREFIX via SWITCH_ADDRESS dev {}`, in a table of that "
      "NIC's own if several lead there",
      shell_word(nic.interface));
  const std::set<IpAddress> peers = peers_of(nic, plan);
  std::vector<std::string> cut_off;
  for (const IpAddress& peer : peers) {
    if (!has_route(nic, peer)) cut_off.push_back(peer.text());
  }
  if (!cut_off.empty()) return failed("no route by this NIC to " + list_of(cut_off, 3), add_route);
  if (!peers.empty()) return ok("a route to every peer in the agent's plan");

  const std::optional<Reach> reach = reach_of(nic);
  if (!reach) return skipped("the kernel does not list its routes", "allow the doctor AF_NETLINK");
  if (reach == Reach::kGateway) return ok("a route through a gateway");
  if (reach == Reach::kNowhere) return failed("no route leaves by this NIC", add_route);
  return skipped("a route to its own subnet only, and no peer is known yet",
                 "fine, if the fabric is one subnet; otherwise " + add_route);
}

http::CallResult ask_if_ready(const http::ListenAddress& listen) {
  std::string host = listen.address.text();
  if (host == "0.0.0.0") host = "127.0.0.1";
  if (host == "::") host = "::1";
  const http::Peer peer{{host, listen.port, false}};
  asio::io_context io;
  http::Client client(io, peer);
  const std::string route = "/readyz";
  std::string body;
  http::CallResult result = tl::unexpected(http::CallError{0, "it cannot be asked"});
  asio::co_spawn(io, client.get_text(route, body, 1 << 16, kLocalAgentLimit),
                 [&](const std::exception_ptr& thrown, http::CallResult outcome) {
                   if (!thrown) result = std::move(outcome);
                 });
  io.run();
  return result;
}

Finding judge_local_agent(const Facts& facts) {
  const http::ListenAddress& listen = facts.config.daemon.listen;
  const http::CallResult ready = ask_if_ready(listen);
  if (ready && facts.pause == Facts::Pause::kYes) {
    return warning(
        "the agent is running, but its probes are paused",
        "`fabricscope probes` says who paused them; `fabricscope probes resume` ends it");
  }
  if (ready) return ok("the agent is running and ready");
  if (ready.error().status == 503) {
    return failed("the agent is running, but not ready: " + ready.error().message,
                  "mend what else has failed; if the config has changed, `systemctl reload "
                  "fabricscope-agent`");
  }
  const std::string seen = fmt::format("at {}: {}", listen.text(), ready.error().message);
  if (const std::optional<pid_t>& pid = facts.account.pid) {
    return failed(fmt::format("the agent runs as pid {}, but does not answer {}", *pid, seen),
                  "pass the --listen that it was given, or `systemctl restart fabricscope-agent`");
  }
  return failed("no agent answers " + seen,
                fmt::format("{}; if it stops, see `journalctl -u fabricscope-agent`", kStartAgent));
}

}  // namespace

Findings check_reachability(const Facts& facts) {
  Findings findings = {judge_collector(facts)};
  for (const NicChoice& nic : facts.nics) {
    if (nic.problem.empty()) add_for_nic(nic.port, judge_routes(nic, facts.kept_plan), findings);
  }
  findings.push_back(judge_local_agent(facts));
  return findings;
}

}  // namespace fabricscope::agent::doctor
