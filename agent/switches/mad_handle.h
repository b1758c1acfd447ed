#pragma once

#include <memory>
#include <string>

#include <infiniband/mad.h>

#include "agent/switches/subnet.h"
#include "common/base/result.h"

namespace fabricscope::agent {

// A switch that does not answer holds up the others for this long, on each attempt.
inline constexpr int kMadTimeoutMs = 200;
inline constexpr int kMadAttempts = 2;

struct CloseMadHandle {
  void operator()(ibmad_port* port) const { mad_rpc_close_port(port); }
};
// A local port, as libibmad holds it open.
using MadHandle = std::unique_ptr<ibmad_port, CloseMadHandle>;

// With no `device` or `number`, the first that is active.
Result<MadHandle> open_mad_handle(std::string device, uint8_t number, uint64_t m_key);

Result<ib_portid_t> directed_address(const SubnetNode::Route& route);

}  // namespace fabricscope::agent
