#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/import/survey.h"

namespace fabricscope::import {

// A device as it advertises itself.
struct LldpChassis {
  std::string id;
  std::string name;
  std::string description;
  bool is_station = false;
  bool forwards = false;  // as a bridge or a router
};

struct LldpNeighbor {
  std::string local_port;
  LldpChassis chassis;
  std::string port_id_type;
  std::string port_id;
  std::string port_description;
  // The mode in use, such as "25GbaseSR - ...", and those on offer, such as "1000Base-T".
  std::string mode;
  std::vector<std::string> offered_modes;
  uint32_t line = 0;
};

// What lldpd knows on one device, whichever way it was printed.
struct LldpDump {
  LldpChassis local;
  bool from_sonic = false;
  std::vector<LldpNeighbor> neighbors;
};

// lldpd's neighbours as `-f json` or `-f json0` prints them, and as SONiC keeps them.
Result<LldpDump> lldp_dump_in_json(const Document& document);

bool runs_switch_linux(const LldpChassis& chassis);
// Nothing where what it says of itself leaves that open.
std::optional<bool> is_host(const LldpChassis& chassis);

bool looks_like_port(std::string_view text);
bool is_switch_port(std::string_view name);
bool is_sonic_port(std::string_view name);
// Whether its port id is the port's name, and whether it is only SONiC's alias for the port.
bool id_is_name(const LldpNeighbor& neighbor);
bool id_is_sonic_alias(const LldpNeighbor& neighbor);

}  // namespace fabricscope::import
