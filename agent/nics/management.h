#pragma once

#include <string>
#include <vector>

#include "agent/nics/inventory.h"

namespace fabricscope::agent {

// Finds the interface by which this host reaches the collector. It asks the kernel, and sends
// nothing.
class ManagementRoute {
 public:
  explicit ManagementRoute(std::string collector_host) : host_(std::move(collector_host)) {}

  // For a collector on loopback, or one that cannot be found, it is that of the default route.
  // Empty if there is none. Waits for the resolver until that has once answered.
  std::string interface_among(const std::vector<Interface>& interfaces);

 private:
  std::string host_;
  std::vector<IpAddress> addresses_;
};

}  // namespace fabricscope::agent
