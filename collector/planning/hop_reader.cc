#include "collector/planning/hop_reader.h"

#include <cstring>

namespace fabricscope::collector {

HopReader::HopReader(const Topology& topology) : slots_(size_t{topology.link_count()} * 3 / 2 + 1) {
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const auto& address = topology.port(PortId{id}).address;
    if (!address) continue;
    // Of ports that share an address the first stands for all, as in the topology.
    Slot& slot = slots_[find_slot(*address)];
    if (slot.port == kNoPort) slot = {*address, PortId{id}};
  }
}

size_t HopReader::first_slot(const IpAddress& address) const {
  std::array<uint64_t, 2> halves{};
  std::memcpy(halves.data(), address.octets.data(), sizeof halves);
  uint64_t hash = 0;
  for (const uint64_t half : {halves[0], halves[1], uint64_t{0}}) {
    hash = (hash ^ half) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  }
  return ((hash >> 32) * slots_.size()) >> 32;
}

size_t HopReader::find_slot(const IpAddress& address) const {
  size_t at = first_slot(address);
  while (slots_[at].port != kNoPort && slots_[at].address != address) {
    if (++at == slots_.size()) at = 0;
  }
  return at;
}

void HopReader::prefetch(const wire::Trace& trace) const {
  for (const std::string& hop : trace.hops()) {
    if (const auto address = IpAddress::from_bytes(hop)) {
      __builtin_prefetch(&slots_[first_slot(*address)]);
    }
  }
}

bool HopReader::read(const wire::Trace& trace, std::vector<TraceHop>& hops) const {
  bool all_known = true;
  hops.clear();
  for (const std::string& hop : trace.hops()) {
    const auto address = IpAddress::from_bytes(hop);
    const PortId port = address ? slots_[find_slot(*address)].port : kNoPort;
    hops.push_back(port == kNoPort ? std::nullopt : TraceHop(port));
    all_known &= hop.empty() || hops.back().has_value();
  }
  return all_known;
}

}  // namespace fabricscope::collector
