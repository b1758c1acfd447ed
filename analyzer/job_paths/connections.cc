#include "analyzer/job_paths/connections.h"

#include <algorithm>
#include <span>

namespace fabricscope::analyzer {
namespace {

// More queue pairs than this with the same two numbers are a tie without a closer look.
constexpr size_t kMostAlikeCompared = 16;

struct QueueEnd {
  std::pair<uint32_t, uint32_t> numbers;  // the lower first
  PortId nic{};
  uint32_t own = 0;

  auto operator<=>(const QueueEnd&) const = default;
  bool is_symmetric() const { return numbers.first == numbers.second; }
};

std::vector<const QueueEnd*> mirrors_of(const Routes& routes, const QueueEnd& end,
                                        std::span<const QueueEnd> alike) {
  std::vector<const QueueEnd*> mirrors;
  for (const QueueEnd& it : alike) {
    if ((it.own != end.own || end.is_symmetric()) && it.nic != end.nic &&
        routes.switches_between(end.nic, it.nic))
      mirrors.push_back(&it);
  }
  return mirrors;
}

bool is_on_infiniband(const Evidence& evidence, PortId nic) {
  const wire::Nic* registered = evidence.registered(nic);
  return registered != nullptr && registered->transport() == wire::TRANSPORT_INFINIBAND;
}

// Takes the queue pairs that have the same two numbers. Returns false if one has no peer in sight.
bool match_alike(const Evidence& evidence, std::span<const QueueEnd> alike, JobConnections& found) {
  bool complete = true;
  for (const QueueEnd& end : alike) {
    if (alike.size() <= kMostAlikeCompared) {
      const auto mirrors = mirrors_of(evidence.routes(), end, alike);
      // NCCL connects a queue pair to itself to flush GPU memory, so two of those prove nothing.
      if (mirrors.empty() && end.is_symmetric()) continue;
      complete &= !mirrors.empty();
      if (mirrors.size() == 1 && !end.is_symmetric() &&
          mirrors_of(evidence.routes(), *mirrors[0], alike).size() == 1) {
        if (end.nic > mirrors[0]->nic) continue;
        const uint16_t port = is_on_infiniband(evidence, end.nic)
                                  ? 0
                                  : roce_source_port(end.numbers.first, end.numbers.second);
        found.matched.push_back({end.nic, mirrors[0]->nic, port});
        continue;
      }
    }
    found.loose.push_back(end.nic);
    ++found.unmatched;
  }
  return complete;
}

// Returns false if they do not tell all that the host sends.
bool add_queue_ends(const Topology& topology, DeviceId host,
                    std::span<const wire::QueuePair> listed, std::vector<QueueEnd>& ends) {
  const size_t before = ends.size();
  for (const wire::QueuePair& it : listed) {
    if (const auto nic = topology.find_port(host, it.nic()))
      ends.push_back({std::minmax({it.number(), it.peer_number()}), *nic, it.number()});
  }
  return ends.size() > before;
}

JobConnections declared_connections(const Evidence& evidence, const LiveJob& job) {
  const Topology& topology = evidence.topology();
  JobConnections found{.declared = true};
  for (const std::string& name : job.hosts) {
    if (const auto host = topology.find_host(name)) {
      found.hosts.push_back(*host);
    } else {
      found.strangers.push_back(name);
    }
  }
  for (const wire::Job::Flow& it : job.declared.flows()) {
    const auto src = topology.port_named(it.src());
    const auto dst = topology.port_named(it.dst());
    if (!src || !dst || !evidence.routes().check_nic_pair(*src, *dst)) {
      found.strangers.push_back(fmt::format("a path from {} to {}", it.src(), it.dst()));
      continue;
    }
    found.matched.push_back({*src, *dst, static_cast<uint16_t>(it.source_port())});
    found.nics.insert(found.nics.end(), {*src, *dst});
  }
  sort_distinct(found.hosts);
  sort_distinct(found.nics);
  // Two queue pairs may be given one port, and are then twice the load.
  std::sort(found.matched.begin(), found.matched.end());
  found.infiniband = count_on_infiniband(evidence, found.nics);
  return found;
}

}  // namespace

uint16_t roce_source_port(uint32_t number, uint32_t peer_number) {
  uint64_t folded = uint64_t{number} * peer_number;
  folded ^= folded >> 20;
  folded ^= folded >> 40;
  return static_cast<uint16_t>(0xC000 | ((folded & 0x3FFF) ^ (folded >> 14 & 0x3F)));
}

size_t count_on_infiniband(const Evidence& evidence, const std::vector<PortId>& nics) {
  return static_cast<size_t>(std::count_if(
      nics.begin(), nics.end(), [&](PortId nic) { return is_on_infiniband(evidence, nic); }));
}

JobConnections find_connections(const Evidence& evidence, const LiveJob& job) {
  if (!job.declared.flows().empty()) return declared_connections(evidence, job);
  const Topology& topology = evidence.topology();
  JobConnections found;
  std::vector<QueueEnd> ends;
  bool complete = true;
  for (const std::string& name : job.hosts) {
    const auto host = topology.find_host(name);
    if (!host) {
      found.strangers.push_back(name);
      continue;
    }
    found.hosts.push_back(*host);
    const auto listed = job.queue_pairs.find(name);
    if (listed != job.queue_pairs.end() && add_queue_ends(topology, *host, listed->second, ends))
      continue;
    complete = false;
    const std::vector<PortId>& ports = topology.device(*host).ports;
    if (job.hosts.size() > 1) found.nics.insert(found.nics.end(), ports.begin(), ports.end());
  }
  sort_distinct(found.hosts);
  sort_distinct(ends);
  for (auto first = ends.begin(); first != ends.end();) {
    const auto last = std::find_if(
        first, ends.end(), [&](const QueueEnd& it) { return it.numbers != first->numbers; });
    complete &= match_alike(evidence, {first, last}, found);
    first = last;
  }
  sort_distinct(found.matched);
  sort_distinct(found.loose);
  found.nics.insert(found.nics.end(), found.loose.begin(), found.loose.end());
  for (const JobConnection& it : found.matched)
    found.nics.insert(found.nics.end(), {it.src, it.dst});
  // A job that is only setting up has told nothing yet.
  if (found.matched.empty() && job.hosts.size() > 1 && found.loose.empty()) {
    complete = false;
    for (const DeviceId host : found.hosts) {
      const std::vector<PortId>& ports = topology.device(host).ports;
      found.nics.insert(found.nics.end(), ports.begin(), ports.end());
    }
  }
  sort_distinct(found.nics);
  if (!complete) found.loose = found.nics;
  found.infiniband = count_on_infiniband(evidence, found.nics);
  return found;
}

std::optional<FlowSlot> flow_along(const FlowTable& flows, const JobConnection& connection) {
  std::optional<FlowSlot> found;
  const auto is_pinned = [&](const ProbedFlow::Leg& leg) {
    return leg.source_port == connection.port && !leg.unpinned;
  };
  for (const PortId end : {connection.src, connection.dst}) {
    flows.each_flow_of(flows.legs().topology().owner(end),
                       [&](FlowSlot slot, const HostProbes::Current& /*current*/) {
                         const ProbedFlow& flow = flows.flow(slot);
                         if (std::minmax(flow.senders[0], flow.senders[1]) ==
                                 std::minmax(connection.src, connection.dst) &&
                             is_pinned(flow.legs[0]) && is_pinned(flow.legs[1]))
                           found = slot;
                       });
    if (found) break;
  }
  return found;
}

}  // namespace fabricscope::analyzer
