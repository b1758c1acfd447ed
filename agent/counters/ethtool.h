#pragma once

#include <string>
#include <vector>

#include "agent/counters/nic_names.h"
#include "agent/counters/transceiver.h"
#include "common/base/files.h"

namespace fabricscope::agent {

// What the kernel tells of one Ethernet interface outside sysfs. What its driver does not support
// is left out, and is no error.
class Ethtool {
 public:
  explicit Ethtool(std::string interface);

  // As `ethtool -S`.
  Result<> add_statistics(PortReading& port);
  // As `ethtool -I --show-fec` and `dcb -s pfc show`.
  void add_fec_and_pfc(PortReading& port) const;
  // As `ethtool -m`. It takes CAP_NET_ADMIN, and tens of milliseconds on the module's bus.
  Result<> add_transceiver(PortReading& port) const;
  void add_firmware(PortReading& port) const;

 private:
  int call(void* command) const;

  std::string interface_;
  Descriptor socket_;
  // There may be thousands, so they are translated only when they change.
  std::string names_;
  std::vector<std::pair<uint32_t, Translation>> known_;
};

// From the attributes of the kernel's replies to ETHTOOL_MSG_FEC_GET and DCB_CMD_IEEE_GET.
void add_fec(std::string_view reply, PortReading& port);
void add_pfc(std::string_view reply, PortReading& port);

// Of `names`, the positions of those that the vocabulary knows, best first.
std::vector<std::pair<uint32_t, Translation>> translate_statistics(
    const std::vector<std::string_view>& names);

}  // namespace fabricscope::agent
