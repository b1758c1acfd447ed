#include "analyzer/job_paths/error_paths.h"

#include <algorithm>
#include <set>

#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// With NCCL's defaults a connection gives up after seven timeouts of 4.3 s.
constexpr Duration kRetriesBefore = 45s;
constexpr Duration kNoticedAfter = 10s;
// An error this soon after the job's start may have come with its first traffic.
constexpr Duration kJobSettingUp = 2min;
constexpr int kMostErrorLinksNamed = 64;

struct ErrorEnd {
  std::optional<DeviceId> host;
  std::optional<PortId> nic;
};

std::optional<PortId> nic_with_gid(const Evidence& evidence, const std::string& gid,
                                   std::span<const DeviceId> hosts) {
  const Topology& topology = evidence.topology();
  const auto address = IpAddress::parse(gid);
  if (!address) return std::nullopt;
  if (const auto port = topology.find_address(*address); port && topology.is_nic(*port))
    return port;
  const std::string bytes = address->bytes();
  for (const DeviceId host : hosts) {
    const AgentHistory* agent = evidence.agent_on(host);
    if (agent == nullptr) continue;
    for (const wire::Nic& it : agent->registration.nics()) {
      if (it.endpoint().address() == bytes) return topology.find_port(host, it.port());
    }
  }
  return std::nullopt;
}

std::optional<PortId> nic_of_hca(const Evidence& evidence, DeviceId host, const std::string& hca) {
  const Topology& topology = evidence.topology();
  for (const PortId nic : topology.device(host).ports) {
    const wire::Nic* registered = evidence.registered(nic);
    if (topology.port(nic).name == hca ||
        (registered != nullptr &&
         std::count(registered->aliases().begin(), registered->aliases().end(), hca) > 0))
      return nic;
  }
  return std::nullopt;
}

// The one NIC of `host` that `from` is known to be connected to.
std::optional<PortId> only_peer(const Topology& topology, const JobConnections& connections,
                                PortId from, DeviceId host) {
  if (std::binary_search(connections.loose.begin(), connections.loose.end(), from))
    return std::nullopt;
  std::set<PortId> peers;
  for (const JobConnection& it : connections.matched) {
    const PortId other = it.src == from ? it.dst : it.src;
    if ((it.src == from || it.dst == from) && topology.owner(other) == host) peers.insert(other);
  }
  return peers.size() == 1 ? std::optional(*peers.begin()) : std::nullopt;
}

std::array<ErrorEnd, 2> ends_of(const Evidence& evidence, const LiveJob::Error& logged,
                                const JobConnections& connections) {
  const Topology& topology = evidence.topology();
  const jobs::CompletionError& error = logged.error;
  ErrorEnd src{topology.find_host(error.host),
               nic_with_gid(evidence, error.local_gid, connections.hosts)};
  if (!src.nic && src.host) src.nic = nic_of_hca(evidence, *src.host, error.hca);
  ErrorEnd dst{topology.find_host(logged.peer_host),
               nic_with_gid(evidence, error.remote_gid, connections.hosts)};
  // The peer's address is that of a TCP socket, so it tells the host and not the NIC.
  if (const auto socket = nic_with_gid(evidence, error.peer, connections.hosts);
      socket && !dst.host)
    dst.host = topology.owner(*socket);
  if (!dst.nic && dst.host && src.nic)
    dst.nic = only_peer(topology, connections, *src.nic, *dst.host);
  for (ErrorEnd* end : {&src, &dst}) {
    if (end->nic) end->host = topology.owner(*end->nic);
    if (end->host && topology.device(*end->host).ports.size() == 1)
      end->nic = topology.device(*end->host).ports[0];
  }
  return {src, dst};
}

std::string name_of_end(const Topology& topology, const ErrorEnd& end, const std::string& logged) {
  if (end.nic) return topology.port_name(*end.nic);
  return end.host ? topology.device(*end.host).name : printable(logged);
}

// An error does not name its queue pair, so any connection between the two NICs may be the one.
std::vector<Path> paths_between(const Routes& routes, PortId src, PortId dst,
                                const JobConnections& connections,
                                const TracedConnections& traced) {
  std::vector<Path> paths;
  bool known = !std::binary_search(connections.loose.begin(), connections.loose.end(), src);
  for (const JobConnection& it : connections.matched) {
    if (std::minmax(it.src, it.dst) != std::minmax(src, dst)) continue;
    const auto found = traced.find(it);
    known &= found != traced.end();
    if (!known) break;
    for (const Path& path : found->second) {
      if (std::count(paths.begin(), paths.end(), path) == 0) paths.push_back(path);
    }
  }
  if (known && !paths.empty()) return paths;
  // NOLINTNEXTLINE(readability-suspicious-call-argument): the way back.
  return {routes.path(src, dst), routes.path(dst, src)};
}

void name_links(const Routes& routes, const std::vector<Path>& paths, api::JobErrorPath& told) {
  std::set<LinkId> named;
  std::vector<LinkShare> links;
  for (const Path& path : paths) {
    for (const LinkShare& it : routes.expand(path).links) {
      if (named.insert(it.link).second) links.push_back(it);
    }
  }
  std::stable_sort(links.begin(), links.end(),
                   [](const LinkShare& a, const LinkShare& b) { return a.share > b.share; });
  for (const LinkShare& it : links) {
    if (told.links_size() < kMostErrorLinksNamed)
      told.add_links(routes.topology().link_name(it.link));
  }
  told.set_exact(paths.size() == 2 && paths[0].exact() && paths[1].exact());
}

Tally probes_between(const FlowTable& flows, PortId src, PortId dst, Interval around) {
  Tally probes;
  for (const LegId leg : flows.legs().on(link_from(src))) {
    if (flows.receiver(leg) != dst) continue;
    const Tally out = flows.tally(leg_of(slot_of(leg), Direction::kForward), around);
    const Tally back = flows.tally(leg_of(slot_of(leg), Direction::kReverse), around);
    probes += {out.sent, out.lost + back.lost};
  }
  return probes;
}

double share_of_error(const Routes& routes, const std::array<ErrorEnd, 2>& ends,
                      const std::vector<Path>& paths, const Component& place) {
  double share = 0;
  for (const Path& path : paths) share = std::max(share, place.share(routes, path));
  for (const ErrorEnd& end : ends) {
    if (!end.host || !paths.empty()) continue;
    const std::vector<PortId> nics =
        end.nic ? std::vector{*end.nic} : routes.topology().device(*end.host).ports;
    for (const PortId nic : nics) {
      if (place.has_link(routes.topology(), link_from(nic)) ||
          place.has_link(routes.topology(), link_into(nic)))
        share = std::max(share, 1 / static_cast<double>(nics.size()));
    }
  }
  return share;
}

std::string what_probes_show(const api::JobErrorPath& told) {
  if (told.probes_sent() == 0) return "No probes between the two are on record for that time.";
  return fmt::format("{} of {} between the two were lost around then.",
                     told.probes_lost() == 0 ? "None" : format_count(told.probes_lost()),
                     count_of(told.probes_sent(), "probe"));
}

// Retries run out for a dead peer, a wrong setting and congestion as well as for a bad cable.
std::string explain_timeout(const Evidence& evidence, const LiveJob& job,
                            const LiveJob::Error& error, const ErrorEnd& peer,
                            const api::JobErrorPath& told) {
  const AgentHistory* agent = peer.host ? evidence.agent_on(*peer.host) : nullptr;
  if (agent != nullptr && agent->last_heard < error.at - HostProbes::kRoutineReport &&
      !evidence.is_heard(*agent)) {
    return fmt::format(
        "The agent on {} had gone silent before it, so see first whether that host "
        "was up.",
        evidence.topology().device(*peer.host).name);
  }
  if (told.probes_lost() > 0)
    return "That implicates both NICs and the path, and no one part of it so far.";
  const Time started = from_micros(job.declared.started_us());
  if (error.at >= started && error.at - started <= kJobSettingUp) {
    return "It came as the job began. At first traffic that suggests a setting, such as the GID "
           "index, the traffic class or the MTU, rather than a cable.";
  }
  return "It is a timeout, and no proof of a bad cable: see whether the peer's process was alive, "
         "and read both NICs' counters for congestion.";
}

}  // namespace

bool is_a_timeout(const LiveJob::Error& error) {
  return error.error.status == jobs::CompletionError::kRetriesExceeded;
}

api::JobErrorPath trace_error(const Evidence& evidence, const LiveJob& job,
                              const LiveJob::Error& error, const JobConnections& connections,
                              const TracedConnections& traced,
                              std::span<const Obstacle> obstacles) {
  const Routes& routes = evidence.routes();
  const std::array<ErrorEnd, 2> ends = ends_of(evidence, error, connections);
  api::JobErrorPath told;
  *told.mutable_at() = to_timestamp(error.at);
  told.set_status(error.error.status);
  told.set_src(name_of_end(evidence.topology(), ends[0], error.error.host));
  told.set_dst(name_of_end(evidence.topology(), ends[1], error.peer_host));
  const Interval around{error.at - kRetriesBefore, error.at + kNoticedAfter};
  std::vector<Path> paths;
  if (ends[0].nic && ends[1].nic) {
    paths = paths_between(routes, *ends[0].nic, *ends[1].nic, connections, traced);
    name_links(routes, paths, told);
    const Tally probes = probes_between(evidence.flows(), *ends[0].nic, *ends[1].nic, around);
    told.set_probes_sent(probes.whole_sent());
    told.set_probes_lost(probes.whole_lost());
  }
  const std::string between =
      fmt::format("from {} to {}", told.src().empty() ? "an unknown host" : told.src(),
                  told.dst().empty() ? "an unknown peer" : told.dst());
  if (!is_a_timeout(error)) {
    const uint32_t status = error.error.status;
    told.set_text(fmt::format(
        "A request {} failed with status {}, {}.", between, status,
        status == jobs::CompletionError::kFlushed
            ? "flushed after an earlier error, which says nothing of the path"
        : status == jobs::CompletionError::kLocalProtection
            ? "a fault within the host, often of PCIe ACS or GPUDirect, and not of a link"
            : "which is no timeout, and so does not point at the path"));
    return told;
  }

  std::string cause;
  double surest = 0;
  for (const Obstacle& it : obstacles) {
    if (it.harm != Harm::kCertain || it.opened_at > around.to) continue;
    const double share = it.chance(
        [&](const Component& place) { return share_of_error(routes, ends, paths, place); });
    if (share < kLeastChanceOfMeeting) continue;
    told.add_incidents(it.id);
    if (share <= std::exchange(surest, std::max(surest, share))) continue;
    cause = fmt::format("Incident {} {} on its path: {}.", it.id, share == 1 ? "is" : "may be",
                        it.summary);
  }
  told.set_text(
      fmt::format("Retries ran out {}. {} {}", between, what_probes_show(told),
                  cause.empty() ? explain_timeout(evidence, job, error, ends[1], told) : cause));
  return told;
}

}  // namespace fabricscope::analyzer
