#include "tests/plan/hashed_fabric.h"

#include <bit>

namespace fabricscope::testing {
namespace {

uint32_t crc32_of_word(uint64_t word, uint32_t crc) {
  for (int bit = 0; bit < 64; ++bit, word >>= 1) {
    crc = crc >> 1 ^ (((crc ^ word) & 1) != 0 ? 0xedb88320 : 0);
  }
  return crc;
}

uint32_t header_hash(PortHash hash, uint64_t header, uint64_t seed, int hop) {
  if (hash == PortHash::kNonLinear) return static_cast<uint32_t>(sim::mix(header, seed));
  if (hash == PortHash::kXor) {
    const uint64_t all = header ^ seed;
    return std::rotr(static_cast<uint16_t>(all ^ all >> 16 ^ all >> 32 ^ all >> 48), 3 * hop);
  }
  const uint32_t crc = crc32_of_word(header, static_cast<uint32_t>(seed));
  return hash == PortHash::kCrc ? std::rotr(crc, 5 * hop) : crc;
}

}  // namespace

Path HashedFabric::true_path(PortId from, PortId to, uint16_t port) const {
  const Topology& topology = routes.topology();
  const uint64_t header = sim::mix(number(from), number(to)) << 16 | port;
  const DeviceId last = topology.owner(far_end(to));
  Path path(topology.owner(from));
  path.add_link(link_from(from));
  for (int hop = 0; path.to(topology) != last; ++hop) {
    const DeviceId here = path.to(topology);
    const int left = routes.distance(here, last);
    std::vector<LinkId> group;
    for (const PortId exit : topology.device(here).ports) {
      if (routes.distance(topology.owner(far_end(exit)), last) + 1 == left) {
        group.push_back(link_from(exit));
      }
    }
    // A switch lists a group's members in an order of its own.
    sim::Dice own(sim::mix(seed, number(here)));
    for (size_t at = group.size(); at > 1; --at) std::swap(group[at - 1], group[own.below(at)]);
    path.add_link(group[header_hash(hash, header, own.next(), hop) % group.size()]);
  }
  path.add_link(link_into(to));
  return path;
}

Path HashedFabric::trace(PortId from, PortId to, uint16_t port) {
  if (dice.chance(loss)) return {};
  std::vector<TraceHop> hops;
  true_path(from, to, port).each_link([&](LinkId link) {
    if (to_port(link) != to) hops.push_back(dice.chance(silence) ? TraceHop() : to_port(link));
  });
  return routes.path(from, to, hops);
}

uint32_t HashedFabric::serve(PortMap& map, PortId from, PortId to) {
  constexpr uint32_t kMostRounds = 10'000;
  uint32_t rounds = 0;
  for (; !map.done() && rounds < kMostRounds; ++rounds) {
    for (const uint16_t port : map.next_traces(16)) map.record(port, trace(from, to, port));
  }
  return rounds;
}

}  // namespace fabricscope::testing
