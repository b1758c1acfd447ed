#include "collector/planning/hop_reader.h"

#include <cstring>

namespace fabricscope::collector {

HopReader::Key HopReader::key_of(const IpAddress& address) {
  Key key;
  std::memcpy(&key.first, address.octets.data(), sizeof key.first);
  std::memcpy(&key.second, &address.octets[sizeof key.first], sizeof key.second);
  return key;
}

HopReader::HopReader(const Topology& topology) {
  // Of ports that share an address the first stands for all, as in the topology.
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    if (const auto& address = topology.port(PortId{id}).address) {
      ports_.emplace(key_of(*address), PortId{id});
    }
  }
}

bool HopReader::read(const wire::Trace& trace, std::vector<TraceHop>& hops) const {
  bool all_known = true;
  hops.clear();
  for (const std::string& hop : trace.hops()) {
    const auto address = IpAddress::from_bytes(hop);
    const auto port = address ? ports_.find(key_of(*address)) : ports_.end();
    hops.push_back(port == ports_.end() ? std::nullopt : TraceHop(port->second));
    all_known &= hop.empty() || port != ports_.end();
  }
  return all_known;
}

}  // namespace fabricscope::collector
