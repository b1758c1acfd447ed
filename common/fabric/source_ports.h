#pragma once

#include <algorithm>
#include <cstdint>

#include "proto/agent.pb.h"

namespace fabricscope {

// Whether a NIC that has registered these can probe or trace from the port.
inline bool allows_source_port(const wire::SourcePorts& ports, uint16_t port) {
  // Its range is that of its own flows. A flow label gives any of RoCE's ports, as jobs have.
  constexpr uint16_t kLowestLabelledPort = 0xC000;
  if (ports.rule() == wire::SourcePorts::RULE_FLOW_LABEL) return port >= kLowestLabelledPort;
  if (ports.pool().empty()) return port >= ports.first() && port <= ports.last();
  return std::find(ports.pool().begin(), ports.pool().end(), port) != ports.pool().end();
}

}  // namespace fabricscope
