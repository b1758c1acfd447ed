#include "tests/sim/trace_feed.h"

#include <fmt/core.h>

namespace fabricscope::sim {

std::string DrawingScore::text() const {
  return fmt::format("{} cables right, {} wrong and {} missing; {} switches merged and {} split",
                     right, wrong, missing, merged, split);
}

TraceFeed::TraceFeed(const Topology& fabric, collector::Discovery& discovery, Habits habits,
                     uint64_t seed)
    : routing(fabric, Hashing::kModulo, seed),
      fabric_(fabric),
      discovery_(discovery),
      habits_(habits),
      random_(seed) {
  register_nics(Time());
}

void TraceFeed::register_nics(Time now) {
  for (const Device& device : fabric_.devices()) {
    if (!device.is_host) continue;
    wire::Registration registration;
    for (const PortId id : device.ports) {
      wire::Nic& nic = *registration.add_nics();
      nic.set_port(fabric_.port(id).name);
      nic.mutable_endpoint()->set_address(fabric_.port(id).address.value_or(IpAddress()).bytes());
    }
    discovery_.on_registration(now, device.name, registration);
    for (const PortId id : device.ports) discovery_.place(now, fabric_.port_name(id));
  }
}

IpAddress TraceFeed::answer_of(PortId ingress) const {
  if (habits_.anycast && fabric_.is_nic(far_end(ingress)))
    return IpAddress::parse("192.0.2.1").value_or(IpAddress());
  const PortId port =
      habits_.loopbacks ? fabric_.device(fabric_.owner(ingress)).ports.front() : ingress;
  return fabric_.port(port).address.value_or(IpAddress());
}

void TraceFeed::trace(Time now, uint32_t legs_per_nic) {
  const std::vector<PortId>& nics = fabric_.nics();
  const auto happens = [&](double share) {
    return share > 0 && std::uniform_real_distribution()(random_) < share;
  };
  wire::Trace trace;
  trace.set_whole(true);
  for (const PortId src : nics) {
    for (uint32_t legs = 0; legs < legs_per_nic;) {
      const PortId dst = nics[random_() % nics.size()];
      const auto member = [&](PortId nic) {
        return habits_.bonds && happens(0.5) ? PortId{number(nic) ^ 2U} : nic;
      };
      const PortId from = member(src);
      const PortId to = member(dst);
      const Route route = routing.route(from, to, random_());
      if (fabric_.owner(src) == fabric_.owner(dst) || !route.arrives) continue;
      const Route later =
          happens(habits_.straddling_share) ? routing.route(from, to, random_()) : route;
      const uint64_t torn_at = random_() % route.length;
      trace.clear_hops();
      for (uint8_t hop = 0; hop + 1 < route.length; ++hop) {
        const LinkId link = (hop < torn_at ? route : later).links[hop];
        trace.add_hops(happens(habits_.silent_share) ? "" : answer_of(to_port(link)).bytes());
      }
      discovery_.on_trace(now, fabric_.port_name(src), fabric_.port_name(dst), trace);
      ++legs;
    }
  }
}

DrawingScore TraceFeed::score(const Topology& drawn) const {
  const auto true_port = [&](PortId id) {
    const auto& address = drawn.port(id).address;
    return address ? fabric_.find_address(*address) : std::nullopt;
  };
  DrawingScore score;
  std::vector<std::optional<DeviceId>> truth;  // by drawn device
  std::set<DeviceId> seen;
  for (const Device& device : drawn.devices()) {
    std::set<DeviceId> owners;
    for (const PortId id : device.ports) {
      if (const auto port = true_port(id)) owners.insert(fabric_.owner(*port));
    }
    score.merged += owners.size() > 1 ? 1 : 0;
    truth.push_back(owners.size() == 1 ? std::optional(*owners.begin()) : std::nullopt);
    score.split += owners.size() == 1 && !seen.insert(*owners.begin()).second ? 1 : 0;
  }
  std::vector<bool> found(fabric_.link_count() / 2);
  for (uint32_t id = 0; id < drawn.link_count(); id += 2) {
    const auto fits = [&](PortId end, PortId real) {
      return truth[index(drawn.owner(end))] == fabric_.owner(real) &&
             (drawn.port(end).loose || true_port(end).value_or(real) == real);
    };
    const auto device = truth[index(drawn.owner(PortId{id}))];
    const std::vector<PortId> none;
    const std::vector<PortId>& ports = device ? fabric_.device(*device).ports : none;
    const auto real = std::find_if(ports.begin(), ports.end(), [&](PortId it) {
      return !found[index(it) / 2] && fits(PortId{id}, it) && fits(PortId{id + 1}, far_end(it));
    });
    ++(real == ports.end() ? score.wrong : score.right);
    if (real != ports.end()) found[index(*real) / 2] = true;
  }
  score.missing = fabric_.link_count() / 2 - score.right;
  return score;
}

}  // namespace fabricscope::sim
