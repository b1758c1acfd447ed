#include "common/fabric/routes.h"

#include <algorithm>

namespace fabricscope {
namespace {

// In a Clos, the way round a missing link goes down one tier and up again.
constexpr uint32_t kLongestDetour = 2;

// A trace taken while routing converges may go round in a circle.
bool has_loop(const Topology& topology, const Path& path) {
  std::array<DeviceId, Path::kMostSteps> seen{};
  ptrdiff_t count = 0;
  bool loops = false;
  const auto arrive = [&](DeviceId device) {
    loops |= std::count(seen.begin(), seen.begin() + count, device) > 0;
    seen[count++] = device;
  };
  path.each_step(
      topology, [&](LinkId link) { arrive(topology.to_device(link)); },
      [&](DeviceId /*from*/, DeviceId to) { arrive(to); });
  return loops;
}

}  // namespace

uint32_t Routes::switch_number(DeviceId device) const {
  if (!switch_numbers_.empty()) return switch_numbers_[index(device)];
  uint32_t switches = 0;
  for (const Device& it : topology_->devices()) {
    switch_numbers_.push_back(it.is_host ? kHost : switches++);
  }
  neighbours_.resize(switches);
  tables_.resize(switches);
  for (uint32_t link = 0; link < topology_->link_count(); ++link) {
    const uint32_t from = switch_numbers_[index(topology_->from_device(LinkId{link}))];
    const uint32_t to = switch_numbers_[index(topology_->to_device(LinkId{link}))];
    if (from != kHost && to != kHost) neighbours_[from].push_back(to);
  }
  return switch_numbers_[index(device)];
}

const Routes::Table& Routes::table_to(uint32_t target, bool with_counts) const {
  Table& table = tables_[target];
  if (with_counts ? !table.counts.empty() : !table.links.empty()) return table;
  table.links.assign(tables_.size(), kUnreachable);
  std::vector<float> counts(tables_.size());
  table.links[target] = 0;
  counts[target] = 1;
  std::vector<uint32_t> queue = {target};
  for (size_t next = 0; next < queue.size(); ++next) {
    const uint32_t here = queue[next];
    const auto onward = static_cast<uint8_t>(table.links[here] + 1);
    // Two more links, to the hosts, must still fit.
    if (onward + 2 >= kUnreachable) break;
    for (const uint32_t there : neighbours_[here]) {
      if (table.links[there] == kUnreachable) {
        table.links[there] = onward;
        queue.push_back(there);
      }
      if (table.links[there] == onward) counts[there] += counts[here];
    }
  }
  if (with_counts) table.counts = std::move(counts);
  return table;
}

Routes::Ways Routes::ways(DeviceId from, DeviceId to) const {
  if (from == to) return {0, 1};
  Ways best;
  // A host's ways are those of the switches that it is cabled to.
  const auto each_end = [&](DeviceId device, auto visit) {
    if (const uint32_t own = switch_number(device); own != kHost) return visit(own, 0);
    for (const PortId port : topology_->device(device).ports) {
      const DeviceId next = topology_->owner(far_end(port));
      if (switch_number(next) != kHost) visit(switch_number(next), 1);
    }
  };
  const auto offer = [&](int links, double count) {
    if (links < best.links) best = {static_cast<uint8_t>(links), 0};
    if (links == best.links) best.count += count;
  };
  each_end(to, [&](uint32_t last, int last_links) {
    const Table& table = table_to(last, true);
    each_end(from, [&](uint32_t first, int first_links) {
      offer(first_links + table.links[first] + last_links, table.counts[first]);
    });
  });
  if (switch_number(from) != kHost || switch_number(to) != kHost) return best;
  for (const PortId port : topology_->device(from).ports) {
    if (topology_->owner(far_end(port)) == to) offer(1, 1);
  }
  return best;
}

uint8_t Routes::distance(DeviceId from, DeviceId to) const {
  if (switch_number(from) == kHost || switch_number(to) == kHost) return kUnreachable;
  return table_to(switch_number(to), false).links[switch_number(from)];
}

std::optional<uint32_t> Routes::switches_between(PortId src, PortId dst) const {
  if (far_end(src) == dst) return 0;
  if (src == dst) return std::nullopt;
  const uint8_t links = distance(topology_->owner(far_end(src)), topology_->owner(far_end(dst)));
  return links == kUnreachable ? std::nullopt : std::optional(links + 1U);
}

Result<> Routes::check_nic_pair(PortId from, PortId to) const {
  const Topology& topology = *topology_;
  for (const PortId port : {from, to}) {
    if (index(port) >= topology.link_count()) {
      return fail("the topology has no port number {}", number(port));
    }
    if (!topology.is_nic(port)) {
      return fail("{} is a switch's port, not a NIC", topology.port_name(port));
    }
  }
  if (from == to) return fail("{} cannot send to itself", topology.port_name(from));
  if (switches_between(from, to)) return {};
  return fail("{} cannot reach {}: no switches join {} to {}", topology.port_name(from),
              topology.port_name(to), topology.device(topology.owner(far_end(from))).name,
              topology.device(topology.owner(far_end(to))).name);
}

bool Routes::is_on_the_way(LinkId link, DeviceId from, DeviceId to) const {
  const int whole = distance(from, to);
  return whole != kUnreachable && distance(topology_->from_device(link), from) + 1 +
                                          distance(topology_->to_device(link), to) ==
                                      whole;
}

// A switch normally answers from the port that the packet came in by, which tells parallel cables
// apart. That port's link must end a way of `links` links from `here`.
std::optional<LinkId> Routes::link_named(PortId answered, DeviceId here, uint32_t links) const {
  const DeviceId before = topology_->owner(far_end(answered));
  const bool fits = links == 1 ? before == here : distance(before, here) + 1U == links;
  if (!fits || topology_->shares_address(answered)) return std::nullopt;
  return link_into(answered);
}

Path Routes::path(PortId src, PortId dst, std::span<const TraceHop> hops,
                  uint32_t vague_hops) const {
  const Topology& topology = *topology_;
  const auto shortest = switches_between(src, dst);
  if (!shortest) return {};
  Path path(topology.owner(src));
  path.add_link(link_from(src));
  if (*shortest == 0) return path;

  const DeviceId last = topology.owner(far_end(dst));
  DeviceId here = topology.owner(far_end(src));
  if (!hops.empty() && hops[0] && topology.owner(*hops[0]) != here) return {};
  for (uint32_t hop = 1, at = 0; hop < hops.size() && here != last; ++hop) {
    if (!hops[hop]) continue;
    const DeviceId there = topology.owner(*hops[hop]);
    const uint32_t links = hop - at;
    const auto link =
        is_vague(vague_hops, hop) ? std::nullopt : link_named(*hops[hop], here, links);
    // What does not fit is left to the last gap.
    const size_t spare = there == last ? 1 : 2;
    if (path.steps() + (link && links > 1 ? 2 : 1) + spare > Path::kMostSteps) break;
    if (link) {
      extend(path, here, topology.from_device(*link), spare + 1);
      path.add_link(*link);
    } else if (distance(there, here) == links) {
      extend(path, here, there, spare);
    } else {
      return {};
    }
    here = there;
    at = hop;
  }
  if (here != last && distance(here, last) == kUnreachable) return {};
  extend(path, here, last, 1);
  path.add_link(link_into(dst));
  return path.length() <= *shortest + 1 + kLongestDetour && !has_loop(topology, path) ? path
                                                                                      : Path();
}

void Routes::extend(Path& path, DeviceId from, DeviceId to, size_t spare_steps) const {
  const Ways whole = ways(from, to);
  if (whole.count > 1 || path.steps() + whole.links + spare_steps > Path::kMostSteps) {
    if (from != to) path.add_gap(to, whole.links);
    return;
  }
  for (int left = whole.links; left-- > 0;) {
    for (const PortId port : topology_->device(from).ports) {
      const DeviceId next = topology_->owner(far_end(port));
      if (left == 0 ? next != to : switch_number(next) == kHost || ways(next, to).links != left) {
        continue;
      }
      path.add_link(link_from(port));
      from = next;
      break;
    }
  }
}

// The share of a gap's ways that pass `near` and then `far`, which is the same device or the next.
double Routes::share_of_gap(DeviceId from, DeviceId to, DeviceId near, DeviceId far) const {
  for (const DeviceId device : {near, far}) {
    if (switch_number(device) == kHost && device != from && device != to) return 0;
  }
  const Ways whole = ways(from, to);
  const Ways before = ways(near, from);
  const Ways after = ways(far, to);
  if (before.links + (near == far ? 0 : 1) + after.links != whole.links) return 0;
  return whole_if_nearly(before.count * after.count / whole.count);
}

double Routes::share(const Path& path, LinkId link) const {
  double share = 0;
  path.each_step(
      *topology_, [&](LinkId step) { share += step == link ? 1 : 0; },
      [&](DeviceId from, DeviceId to) {
        share += share_of_gap(from, to, topology_->from_device(link), topology_->to_device(link));
      });
  return std::min(share, 1.0);
}

double Routes::share(const Path& path, DeviceId device) const {
  double share = 0;
  path.each_step(
      *topology_, [&](LinkId step) { share += topology_->to_device(step) == device ? 1 : 0; },
      [&](DeviceId from, DeviceId to) {
        if (device != from) share += share_of_gap(from, to, device, device);
      });
  return std::min(share, 1.0);
}

PathSet Routes::expand(const Path& path) const {
  PathSet set;
  uint32_t hop = 0;
  const auto spell_out = [&](DeviceId from, DeviceId to) {
    const Ways whole = ways(from, to);
    std::vector<DeviceId> tier = {from};
    for (int left = whole.links; left-- > 0; ++hop) {
      for (const DeviceId device : std::exchange(tier, {})) {
        const double before = ways(device, from).count;
        for (const PortId port : topology_->device(device).ports) {
          const DeviceId next = topology_->owner(far_end(port));
          if (next != to && switch_number(next) == kHost) continue;
          const Ways after = ways(next, to);
          if (after.links != left) continue;
          set.links.push_back(
              {link_from(port), hop, whole_if_nearly(before * after.count / whole.count)});
          tier.push_back(next);
        }
      }
      std::sort(tier.begin(), tier.end());
      tier.erase(std::unique(tier.begin(), tier.end()), tier.end());
    }
  };
  path.each_step(
      *topology_,
      [&](LinkId link) {
        set.links.push_back({link, hop++, 1});
      },
      spell_out);
  return set;
}

std::optional<DeviceId> Routes::turn(const Path& path, const Path& earlier) const {
  if (earlier.empty() || path == earlier) return std::nullopt;
  std::optional<DeviceId> turn;
  path.each_step(
      *topology_,
      [&](LinkId link) {
        if (!turn && share(earlier, link) == 0) turn = topology_->from_device(link);
      },
      [&](DeviceId from, DeviceId to) {
        bool within = false;
        earlier.each_gap(*topology_, [&](DeviceId first, DeviceId last) {
          within |= ways(from, first).links + ways(from, to).links + ways(to, last).links ==
                    ways(first, last).links;
        });
        if (!turn && !within) turn = from;
      });
  return turn;
}

}  // namespace fabricscope
