#pragma once

#include <filesystem>

#include "agent/counters/reading.h"

namespace fabricscope::agent {

// Adds the link, the errors, the driver and the model of the PCI function at `device` in sysfs. A
// virtual function's link and errors are those of its physical one.
void read_pcie(const std::filesystem::path& device, PortReading& port);

}  // namespace fabricscope::agent
