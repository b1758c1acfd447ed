#include "analyzer/ticket/modules.h"

#include <algorithm>

namespace fabricscope::ticket {
namespace {

// A transceiver has eight lanes. A number that more ports share is a vendor's placeholder, and a
// name that they share is a line card's.
constexpr size_t kMostLinksOfAModule = 8;

bool is_digit(char it) { return it >= '0' && it <= '9'; }

// A port's name without the number of its lane or twin: "swp1" of "swp1s2".
std::optional<std::string> cage_of(std::string_view port) {
  if (port.size() < 3 || !is_digit(port.back()) || port.back() == '9') return std::nullopt;
  const char mark = port[port.size() - 2];
  const std::string_view cage = port.substr(0, port.size() - 2);
  if (!is_digit(cage.back()) || std::string_view("sp/:").find(mark) == std::string_view::npos)
    return std::nullopt;
  return std::string(cage);
}

std::string serial_in(const analyzer::Evidence& evidence, PortId port) {
  const analyzer::PortHistory* history = evidence.ports().find(port);
  return history == nullptr ? "" : history->facts().transceiver();
}

template <class Matches>
std::vector<PortId> other_ports(const Topology& topology, PortId port, Matches matches) {
  std::vector<PortId> found;
  for (const PortId other : topology.device(topology.owner(port)).ports) {
    if (other != port && matches(other)) found.push_back(other);
  }
  return found;
}

std::vector<PortId> named_alike(const Topology& topology, PortId port) {
  const std::string& name = topology.port(port).name;
  const auto cage = cage_of(name);
  // A host's enp1s0 is a slot, and its mlx5_0:1 a socket of its own.
  if (!cage || topology.is_nic(port)) return {};
  const std::vector<PortId> alike = other_ports(
      topology, port, [&](PortId other) { return cage_of(topology.port(other).name) == cage; });
  // Ethernet1/1 and Ethernet1/2 are no lanes beside an Ethernet1/49, nor with no Ethernet2/1.
  const size_t below = other_ports(topology, port, [&](PortId other) {
                         return topology.port(other).name.starts_with(*cage + "/");
                       }).size();
  const bool is_line_card =
      name[cage->size()] == '/' &&
      (below > alike.size() || below + 1 == topology.device(topology.owner(port)).ports.size());
  return alike.size() >= kMostLinksOfAModule || is_line_card ? std::vector<PortId>() : alike;
}

}  // namespace

api::TicketModule module_in(const analyzer::Evidence& evidence, PortId port) {
  const Topology& topology = evidence.topology();
  const std::string serial = serial_in(evidence, port);
  std::vector<PortId> mates = other_ports(topology, port, [&](PortId other) {
    return !serial.empty() && serial_in(evidence, other) == serial;
  });
  const bool serial_tells = !serial.empty() && mates.size() < kMostLinksOfAModule;
  if (!serial_tells) mates.clear();
  const size_t certain = mates.size();
  for (const PortId other : named_alike(topology, port)) {
    if (!serial_tells || serial_in(evidence, other).empty()) mates.push_back(other);
  }
  api::TicketModule module;
  module.set_port(topology.port_name(port));
  const char* unless_guessed = serial_tells ? "serial" : "unknown";
  module.set_basis(mates.size() > certain ? "names" : unless_guessed);
  for (const PortId it : mates) module.add_links(topology.cable_name(link_from(it)));
  return module;
}

}  // namespace fabricscope::ticket
