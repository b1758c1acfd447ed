#pragma once

#include <array>
#include <functional>
#include <optional>

#include "agent/counters/reading.h"

namespace fabricscope::agent {

// Half of a transceiver's 256 addresses: the lower, or one page of the upper.
struct ModulePage {
  uint8_t bus_address = 0x50;
  bool upper = true;
  uint8_t page = 0;
};

using ModuleBytes = std::array<uint8_t, 128>;
using ModuleReader = std::function<std::optional<ModuleBytes>(ModulePage)>;

// Adds the serial number and the light levels of an SFP (SFF-8472), QSFP (SFF-8636) or CMIS module.
// Copper has a serial number only, and a page that cannot be read costs what is on it.
void read_transceiver(const ModuleReader& read, PortReading& port);

// A serial number as it is compared: trimmed, and empty if it is only a placeholder.
std::string serial_number(std::string_view text);

}  // namespace fabricscope::agent
