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

// Where the dump does not name the local device, `file_name` does.
Result<Survey> survey_of_lldp(const LldpDump& dump, const std::string& file_name);

}  // namespace fabricscope::import
