#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "agent/counters/reading.h"
#include "common/base/ip_address.h"
#include "common/import/readers/lldp_dump.h"

namespace fabricscope::agent {

using LldpNeighbor = import::LldpNeighbor;

// "0c:42:a1:00:00:01", from six bytes or from any usual way of writing them. Otherwise empty.
std::string mac_text(std::string_view given);

// These two take LLDP's own numbers: a port id's subtype, and the first byte of the capabilities.
void set_port_id(LldpNeighbor& neighbour, uint64_t subtype, std::string_view id);
void set_capabilities(LldpNeighbor& neighbour, uint8_t enabled);

// The far end of a port's cable, from all that the port hears. Nothing if that is several ports.
std::optional<wire::Survey::Neighbour> far_end_of(std::span<const LldpNeighbor> heard);

// What a switch has said of one interface, unchecked.
struct InterfaceFindings {
  std::set<IpAddress> addresses;
  std::vector<LldpNeighbor> heard;
  std::set<std::string> aliases;
};
using Findings = std::map<std::string, InterfaceFindings>;

// `ports` are those of its reading, which take in their subinterfaces.
wire::Survey switch_survey(const std::string& device, Findings findings,
                           std::span<const PortReading> ports);

// Changes when one of them goes down or comes up.
uint64_t states_of(std::span<const PortReading> ports);

}  // namespace fabricscope::agent
