#include "agent/counters/transceiver.h"

#include <algorithm>

#include <boost/algorithm/string/predicate.hpp>

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// Addresses are the specifications' own, so those of an upper page start at 128.
uint8_t byte_at(const ModuleBytes& bytes, size_t address) { return bytes[address % bytes.size()]; }

// In tenths of a microwatt, most significant byte first.
double power_at(const ModuleBytes& bytes, size_t address) {
  return to_dbm((byte_at(bytes, address) << 8 | byte_at(bytes, address + 1)) / 1e4);
}

void add_serial(const ModuleBytes& bytes, size_t address, PortReading& port) {
  constexpr size_t kLength = 16;
  const auto* first = &bytes[address % bytes.size()];
  port.facts.set_transceiver(
      serial_number(std::string(first, std::find(first, first + kLength, 0))));
}

// Where a module keeps its light levels.
struct Monitors {
  uint8_t lanes;
  uint8_t absent_lanes;  // a bit for each
  size_t received_at;
  std::optional<size_t> sent_at;
};

// Lanes and monitors that a module lacks read zero, and not every module says which those are. They
// must not pass for a fibre that has gone dark.
void add_lanes(const ModuleBytes& bytes, const Monitors& monitors, PortReading& port) {
  const auto at = [&](size_t first, size_t lane) { return power_at(bytes, first + 2 * lane); };
  bool any_received = false;
  for (uint8_t lane = 0; lane < monitors.lanes; ++lane) {
    any_received |= at(monitors.received_at, lane) > kDarkDbm;
  }
  for (uint8_t lane = 0; lane < monitors.lanes; ++lane) {
    const double received = at(monitors.received_at, lane);
    const bool in_use = monitors.sent_at
                            ? std::max(received, at(*monitors.sent_at, lane)) > kDarkDbm
                            : any_received;
    if (!in_use || (monitors.absent_lanes >> lane & 1) != 0) continue;
    port.add_level({Metric::RX_POWER_DBM, lane}, received);
    if (monitors.sent_at) port.add_level({Metric::TX_POWER_DBM, lane}, at(*monitors.sent_at, lane));
  }
}

std::optional<size_t> address_if(bool advertised, size_t address) {
  return advertised ? std::optional(address) : std::nullopt;
}

void add_low_warning(const std::optional<ModuleBytes>& bytes, size_t address, PortReading& port) {
  if (!bytes || power_at(*bytes, address) == kDarkDbm) return;
  port.add_level(Metric::RX_POWER_LOW_DBM, power_at(*bytes, address));
}

void read_sfp(const ModuleReader& read, const ModuleBytes& lower, PortReading& port) {
  add_serial(lower, 68, port);
  // It has monitors, and calibrates them itself.
  constexpr uint8_t kUsable = 0x60;
  if ((lower[92] & kUsable) != kUsable) return;
  const auto monitors = read({.bus_address = 0x51, .upper = false});
  if (!monitors) return;
  add_lanes(*monitors, {.lanes = 1, .absent_lanes = 0, .received_at = 104, .sent_at = 102}, port);
  add_low_warning(monitors, 38, port);
}

void read_qsfp(const ModuleReader& read, const ModuleBytes& lower, PortReading& port) {
  constexpr uint8_t kFirstCopperTechnology = 0xa0;
  const auto identity = read({});
  if (!identity) return;
  add_serial(*identity, 196, port);
  if (byte_at(*identity, 147) >= kFirstCopperTechnology) return;
  add_lanes(lower,
            {.lanes = 4,
             .absent_lanes = lower[113],
             .received_at = 34,
             .sent_at = address_if((byte_at(*identity, 220) & 0x04) != 0, 50)},
            port);
  const bool flat = (lower[2] & 0x04) != 0;
  if (!flat) add_low_warning(read({.page = 3}), 182, port);
}

void read_cmis(const ModuleReader& read, const ModuleBytes& lower, PortReading& port) {
  const auto identity = read({});
  if (identity) add_serial(*identity, 166, port);
  const bool flat = (lower[2] & 0x80) != 0;
  const auto abilities = flat ? std::nullopt : read({.page = 1});
  const auto lanes = abilities ? read({.page = 0x11}) : std::nullopt;
  if (!lanes || (byte_at(*abilities, 160) & 0x04) == 0) return;
  add_lanes(*lanes,
            {.lanes = 8,
             .absent_lanes = identity ? byte_at(*identity, 210) : uint8_t{0},
             .received_at = 186,
             .sent_at = address_if((byte_at(*abilities, 160) & 0x02) != 0, 154)},
            port);
  add_low_warning(read({.page = 2}), 198, port);
}

}  // namespace

void read_transceiver(const ModuleReader& read, PortReading& port) {
  const auto lower = read({.upper = false});
  if (!lower) return;
  // SFF-8024's identifiers.
  switch ((*lower)[0]) {
    case 0x03:
      return read_sfp(read, *lower, port);
    case 0x0c:
    case 0x0d:
    case 0x11:
      return read_qsfp(read, *lower, port);
    case 0x18:
    case 0x19:
    case 0x1b:
    case 0x1e:
    case 0x1f:
    case 0x20:
      return read_cmis(read, *lower, port);
    default:
      return;
  }
}

std::string serial_number(std::string_view text) {
  const std::string serial = printable(trim(text));
  for (const char* placeholder : {"n/a", "na", "none", "unknown", "not specified"}) {
    if (boost::iequals(serial, placeholder)) return "";
  }
  return serial.find_first_not_of("0?-") == std::string::npos ? "" : serial;
}

}  // namespace fabricscope::agent
