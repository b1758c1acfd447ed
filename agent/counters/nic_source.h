#pragma once

#include <memory>

#include "agent/counters/nic_targets.h"
#include "agent/counters/source.h"

namespace fabricscope::agent {

// Reads one NIC from sysfs and, if that is this kernel's, through ethtool. A bond gives a port for
// itself, which counts what its members do, and then one for each member. It never writes, so it
// never resets a counter that others read.
std::unique_ptr<Source> make_nic_source(std::filesystem::path sysfs_root, NicTarget target);

}  // namespace fabricscope::agent
