#include "analyzer/planes/denylist.h"

#include <algorithm>
#include <set>

#include "analyzer/planes/plane_health.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

constexpr int kMostPathsListed = 1 << 15;

using Patterns = std::set<std::vector<Segment>>;

void add_patterns_of_cable(const Evidence& evidence, PortId cable, Patterns& patterns) {
  const Topology& topology = evidence.topology();
  const Planes& planes = evidence.loops().planes();
  for (const PortId end : {cable, far_end(cable)}) {
    if (topology.is_nic(end)) continue;
    if (topology.is_nic(far_end(end))) {
      patterns.insert(
          {topology.device(topology.owner(end)).segment, topology.port(far_end(end)).segment});
    } else if (topology.port(end).segment != 0) {
      patterns.insert({planes.segment_out_of(end)});
    } else {
      patterns.insert({planes.segment_out_of(end), planes.segment_out_of(far_end(end))});
    }
  }
}

Patterns patterns_of(const Evidence& evidence, const LoopTable::Fault& fault) {
  Patterns patterns;
  if (!fault.device) {
    add_patterns_of_cable(evidence, fault.cables[0], patterns);
    return patterns;
  }
  const Device& device = evidence.topology().device(*fault.device);
  patterns.insert({device.segment});
  for (const PortId port : device.ports) patterns.insert({evidence.topology().port(port).segment});
  patterns.erase(std::vector<Segment>{0});
  return patterns;
}

api::Denylist::Entry describe_entry(const Evidence& evidence, const LoopTable::Fault& fault) {
  const Topology& topology = evidence.topology();
  const PortId first = fault.cables[0];
  api::Denylist::Entry entry;
  entry.set_type(fault.device ? "switch" : "link");
  entry.set_name(fault.device ? topology.device(*fault.device).name
                              : topology.cable_name(link_from(first)));
  entry.set_plane(evidence.loops().planes().of_cable(first));
  for (const PortId end : {first, far_end(first)}) {
    if (!fault.device && topology.is_nic(end)) entry.set_nic(topology.port_name(end));
  }
  Time since = Time::max();
  size_t dead = 0;
  const LoopTable::Denial* furthest = &evidence.loops().denied().at(first);
  for (const PortId cable : fault.cables) {
    const LoopTable::Denial& it = evidence.loops().denied().at(cable);
    since = std::min(since, it.since);
    dead += it.is_dead() ? 1 : 0;
    if (it.clean < furthest->clean) furthest = &it;
  }
  entry.set_cause(2 * dead > fault.cables.size() ? "dead" : "lossy");
  *entry.mutable_since() = to_timestamp(since);
  entry.set_clean_probes(furthest->clean);
  entry.set_clean_probes_needed(furthest->clean_needed);
  for (const std::vector<Segment>& segments : patterns_of(evidence, fault)) {
    api::Denylist::Pattern& pattern = *entry.add_patterns();
    for (const Segment segment : segments) pattern.add_segments(segment_text(segment));
  }
  return entry;
}

Result<std::vector<PortId>> nics_named(const Topology& topology, const std::string& name) {
  if (name.find(':') == std::string::npos)
    return topology.host_named(name).map([&](DeviceId it) { return topology.device(it).ports; });
  const auto port = topology.port_named(name);
  FABRICSCOPE_TRY(port);
  if (!topology.is_nic(*port)) return fail("{} is not a host's port", topology.port_name(*port));
  return std::vector{*port};
}

void add_paths_of_pair(const Evidence& evidence, PortId src, PortId dst, api::Denylist& list) {
  const Topology& topology = evidence.topology();
  const Planes& planes = evidence.loops().planes();
  const auto add = [&](const IpAddress& address, std::initializer_list<PortId> cables) {
    api::Denylist::Path& path = *list.add_paths();
    path.set_src(topology.port_name(src));
    path.set_dst(topology.port_name(dst));
    path.set_plane(planes.of_cable(src));
    path.set_address(address.text());
    CableState worst = CableState::kGood;
    for (const PortId it : cables) worst = std::max(worst, state_of_cable(evidence.loops(), it));
    path.set_state(name_of(worst));
    return &path;
  };
  const DeviceId from = topology.owner(far_end(src));
  const DeviceId to = topology.owner(far_end(dst));
  if (from == to) {
    add(planes.path_to(dst), {src, dst});
    return;
  }
  std::multimap<DeviceId, PortId> ways_down;  // by spine
  for (const PortId port : topology.device(to).ports) {
    if (!topology.is_nic(far_end(port)) && planes.can_loop(port))
      ways_down.emplace(topology.owner(far_end(port)), far_end(port));
  }
  for (const PortId up : topology.device(from).ports) {
    const DeviceId spine = topology.owner(far_end(up));
    for (auto [it, end] = ways_down.equal_range(spine); it != end && planes.can_loop(up); ++it) {
      add(planes.path_to(dst, up, it->second), {src, up, it->second, dst})
          ->set_spine(topology.device(spine).name);
    }
  }
}

}  // namespace

std::string denylist_version(const Evidence& evidence) {
  std::string facts = std::to_string(evidence.topology_version());
  for (const LoopTable::Fault& it : evidence.loops().faults()) {
    facts += it.device ? fmt::format(" s{}", number(*it.device))
                       : fmt::format(" c{}", number(it.cables[0]));
  }
  return fmt::format("{:016x}", stable_hash(facts));
}

api::Denylist describe_denylist(const Evidence& evidence) {
  api::Denylist list;
  list.set_version(denylist_version(evidence));
  if (const auto block = evidence.topology().segment_block()) list.set_block(block->text() + "/32");
  for (const LoopTable::Fault& it : evidence.loops().faults())
    *list.add_entries() = describe_entry(evidence, it);
  return list;
}

Result<> add_paths_between(const Evidence& evidence, const std::string& src, const std::string& dst,
                           api::Denylist& list) {
  const Planes& planes = evidence.loops().planes();
  const auto senders = nics_named(evidence.topology(), src);
  FABRICSCOPE_TRY(senders);
  const auto receivers = nics_named(evidence.topology(), dst);
  FABRICSCOPE_TRY(receivers);
  for (const PortId from : *senders) {
    for (const PortId to : *receivers) {
      if (from != to && planes.can_loop(from) && planes.can_loop(to) &&
          planes.of_cable(from) == planes.of_cable(to))
        add_paths_of_pair(evidence, from, to, list);
      if (list.paths_size() > kMostPathsListed)
        return fail("there are over {} paths between those; name a port of each, as HOST:PORT",
                    format_count(kMostPathsListed));
    }
  }
  if (list.paths().empty()) return fail("no plane joins {} and {}", printable(src), printable(dst));
  return {};
}

}  // namespace fabricscope::analyzer
