// lldpd's neighbours as `lldpctl` prints them for people.

#include <utility>

#include "common/import/readers/lldp_neighbors.h"
#include "common/import/readers/readers.h"
#include "common/import/readers/scanning.h"

namespace fabricscope::import {
namespace {
namespace lldp_text {

void take_chassis_field(std::string_view key, scanning::Cursor value, LldpChassis& chassis) {
  if (key == "ChassisID") {
    value.word();
    chassis.id = value.rest();
  } else if (key == "SysName") {
    chassis.name = value.rest();
  } else if (key == "SysDescr") {
    chassis.description = value.rest();
  } else if (key == "Capability" && value.rest().ends_with(", on")) {
    chassis.is_station |= value.take("Station");
    chassis.forwards |= value.take("Bridge") || value.take("Router");
  }
}

void take_port_field(std::string_view key, scanning::Cursor value, LldpNeighbor& neighbor) {
  if (key == "PortID") {
    neighbor.port_id_type = value.word();
    neighbor.port_id = value.rest();
  } else if (key == "PortDescr") {
    neighbor.port_description = value.rest();
  } else if (key == "MAU oper type") {
    neighbor.mode = value.rest();
  } else if (key == "Adv") {
    neighbor.offered_modes.emplace_back(value.until(","));
  }
}

Result<Survey> read(const Document& document) {
  LldpDump dump;
  bool has_list = false;
  bool in_neighbor = false;
  bool closed = true;  // a rule follows each neighbour
  scanning::Lines lines(document.text);
  while (const auto line = lines.next()) {
    scanning::Cursor value(*line);
    const std::string_view key = value.until(":");
    value.take(":");
    if (line->starts_with("-----")) {
      closed = true;
    } else if (key == "LLDP neighbors") {
      if (std::exchange(has_list, true)) {
        return fail("{}:{}: a second dump begins here; give each device's in a file of its own",
                    document.name, lines.number());
      }
    } else if (key == "Local chassis") {
      in_neighbor = false;
    } else if (key == "Interface") {
      dump.neighbors.push_back(
          {.local_port = std::string(value.until(",")), .line = lines.number()});
      in_neighbor = true;
      closed = false;
    } else if (in_neighbor) {
      take_chassis_field(key, value, dump.neighbors.back().chassis);
      take_port_field(key, value, dump.neighbors.back());
    } else {
      take_chassis_field(key, value, dump.local);
    }
  }
  if (!has_list) {
    return fail("{}:1: it lacks the heading 'LLDP neighbors:'; give the output of 'lldpctl'",
                document.name);
  }
  if (!closed) {
    return fail("{}:{}: it ends inside a neighbour, so the file is cut short", document.name,
                lines.number());
  }
  return survey_of_lldp(dump, document.name);
}

bool recognizes(const Document& document) {
  scanning::Lines lines(scanning::opening(document.text));
  while (const auto line = lines.next()) {
    if (*line == "LLDP neighbors:") return true;
  }
  return false;
}

}  // namespace lldp_text
}  // namespace

Format lldp_text_format() { return {"lldp-text", lldp_text::recognizes, lldp_text::read}; }

}  // namespace fabricscope::import
