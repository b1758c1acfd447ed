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

void add_lanes(Metric::Id metric, const ModuleBytes& bytes, size_t address, uint8_t lanes,
               PortReading& port) {
  for (uint8_t lane = 0; lane < lanes; ++lane) {
    port.add_level({metric, lane}, power_at(bytes, address + 2 * size_t{lane}));
  }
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
  add_lanes(Metric::TX_POWER_DBM, *monitors, 102, 1, port);
  add_lanes(Metric::RX_POWER_DBM, *monitors, 104, 1, port);
  add_low_warning(monitors, 38, port);
}

void read_qsfp(const ModuleReader& read, const ModuleBytes& lower, PortReading& port) {
  constexpr uint8_t kFirstCopperTechnology = 0xa0;
  const auto identity = read({});
  if (!identity) return;
  add_serial(*identity, 196, port);
  if (byte_at(*identity, 147) >= kFirstCopperTechnology) return;
  add_lanes(Metric::RX_POWER_DBM, lower, 34, 4, port);
  if ((byte_at(*identity, 220) & 0x04) != 0) add_lanes(Metric::TX_POWER_DBM, lower, 50, 4, port);
  const bool flat = (lower[2] & 0x04) != 0;
  if (!flat) add_low_warning(read({.page = 3}), 182, port);
}

void read_cmis(const ModuleReader& read, const ModuleBytes& lower, PortReading& port) {
  if (const auto identity = read({})) add_serial(*identity, 166, port);
  const bool flat = (lower[2] & 0x80) != 0;
  const auto abilities = flat ? std::nullopt : read({.page = 1});
  const auto lanes = abilities ? read({.page = 0x11}) : std::nullopt;
  if (!lanes) return;
  if ((byte_at(*abilities, 160) & 0x02) != 0) add_lanes(Metric::TX_POWER_DBM, *lanes, 154, 8, port);
  if ((byte_at(*abilities, 160) & 0x04) == 0) return;
  add_lanes(Metric::RX_POWER_DBM, *lanes, 186, 8, port);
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
