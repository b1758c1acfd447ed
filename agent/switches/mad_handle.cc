#include "agent/switches/mad_handle.h"

#include <algorithm>
#include <array>
#include <mutex>

namespace fabricscope::agent {

Result<MadHandle> open_mad_handle(std::string device, uint8_t number, uint64_t m_key) {
  // The libraries set up their globals as a port is opened.
  static std::mutex opening;
  const std::lock_guard lock(opening);
  std::array<int, 4> classes = {IB_SMI_CLASS, IB_SMI_DIRECT_CLASS, IB_SA_CLASS,
                                IB_PERFORMANCE_CLASS};
  MadHandle port(mad_rpc_open_port(device.empty() ? nullptr : device.data(), number, classes.data(),
                                   classes.size()));
  if (!port) {
    return fail(
        "cannot open {} for management datagrams; it takes the ib_umad module, and access to "
        "/dev/infiniband/umad*",
        device.empty() ? "an InfiniBand port" : device);
  }
  mad_rpc_set_timeout(port.get(), kMadTimeoutMs);
  mad_rpc_set_retries(port.get(), kMadAttempts);
  smp_mkey_set(port.get(), m_key);
  return port;
}

Result<ib_portid_t> directed_address(const SubnetNode::Route& route) {
  ib_portid_t to{};
  if (route.size() >= std::size(to.drpath.p)) return fail("a directed route is too long");
  to.drpath.cnt = static_cast<int>(route.size());
  std::copy(route.begin(), route.end(), to.drpath.p + 1);
  return to;
}

}  // namespace fabricscope::agent
