#include "agent/surveys/findings.h"

#include <algorithm>
#include <array>
#include <cctype>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/container_hash/hash.hpp>
#include <fmt/format.h>

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// LLDP's own limit on a name.
constexpr size_t kLongestLldpText = 255;
// Several times what the largest chassis has. They keep a survey within what a report can carry.
constexpr int kMostSurveyedPorts = 4096;
constexpr int kMostAddressesOfPort = 64;
constexpr size_t kLargestSurveyBytes = 1 << 20;

std::string lldp_text(std::string_view text) {
  text = trim(text.substr(0, std::min(text.find('\0'), kLongestLldpText)));
  if (text.size() > 1 && text.starts_with('"') && text.ends_with('"'))
    text = text.substr(1, text.size() - 2);
  return printable(text);
}

std::string system_name_of(const LldpNeighbor& heard) {
  std::string name = lldp_text(heard.chassis.name);
  // Any number of hosts may be called that.
  return name == "localhost" || name.starts_with("localhost.") ? "" : name;
}

std::vector<std::string> port_names_of(const LldpNeighbor& heard) {
  std::string id = lldp_text(heard.port_id);
  if (heard.port_id_type == "mac") id = mac_text(heard.port_id);
  if (heard.port_id_type == "ip") id.clear();
  std::string description = lldp_text(heard.port_description);
  const bool id_is_best = import::id_is_sonic_alias(heard)
                              ? !import::is_sonic_port(description) || import::is_sonic_port(id)
                              : import::id_is_name(heard) || !import::looks_like_port(description);
  // Junos describes the port by its first logical unit.
  if (!id_is_best && description.ends_with(".0")) description.resize(description.size() - 2);
  std::vector<std::string> names = {id};
  if (description != id) names.insert(id_is_best ? names.end() : names.begin(), description);
  std::erase(names, "");
  return names;
}

// A Linux host says that it forwards as soon as it runs containers, but keeps its NICs' names.
bool is_from_switch(const LldpNeighbor& heard, const std::vector<std::string>& port_names) {
  if (const auto is_host = import::is_host(heard.chassis)) return !*is_host;
  return heard.chassis.forwards && std::ranges::any_of(port_names, import::is_switch_port);
}

// Its neighbour is a switch that every other one would seem to be cabled to.
bool is_for_management(std::string_view port) {
  constexpr std::array kStems = {"management", "mgmt", "mgmteth", "ma", "me", "em", "fxp", "vme"};
  const std::string_view stem = port.substr(0, port.find_first_of("0123456789"));
  return port == "eth0" || boost::icontains(port, ":mgmt") ||
         std::ranges::any_of(kStems, [&](const char* it) { return boost::iequals(stem, it); });
}

bool may_answer_traces(const IpAddress& address) {
  const bool unspecified = address == IpAddress() || address.text() == "0.0.0.0";
  return !unspecified && !address.is_link_local() && !address.is_loopback();
}

// "et-0/0/1.0" is part of "et-0/0/1".
void fold_subinterfaces(Findings& findings, std::span<const PortReading> ports) {
  std::set<std::string_view> names;
  for (const PortReading& it : ports) names.insert(it.port);
  for (auto next = findings.begin(); next != findings.end();) {
    const size_t dot = next->first.rfind('.');
    if (dot == std::string::npos || !parse_number<uint32_t>(next->first.substr(dot + 1)) ||
        !names.contains(next->first.substr(0, dot))) {
      ++next;
      continue;
    }
    InterfaceFindings& whole = findings[next->first.substr(0, dot)];
    InterfaceFindings& part = next->second;
    whole.addresses.merge(part.addresses);
    whole.aliases.merge(part.aliases);
    whole.aliases.insert(next->first);
    whole.heard.insert(whole.heard.end(), part.heard.begin(), part.heard.end());
    next = findings.erase(next);
  }
}

// One that several ports have, such as "uplink" or the chassis's MAC address, names none of them.
void add_aliases(const Findings& findings, wire::Survey& survey) {
  std::map<std::string_view, int> uses;
  for (const wire::Survey::Port& port : survey.ports()) {
    for (const std::string& it : findings.at(port.name()).aliases) ++uses[it];
  }
  for (wire::Survey::Port& port : *survey.mutable_ports()) {
    for (const std::string& it : findings.at(port.name()).aliases) {
      const std::string alias = lldp_text(it);
      if (uses[it] == 1 && !alias.empty() && alias != port.name()) port.add_aliases(alias);
    }
  }
}

}  // namespace

std::string mac_text(std::string_view given) {
  constexpr size_t kBytes = 6;
  std::string digits;
  for (const unsigned char c : given) {
    if (given.size() == kBytes) {
      digits += fmt::format("{:02x}", c);
    } else if (std::isxdigit(c) != 0) {
      digits += static_cast<char>(std::tolower(c));
    } else if (std::string_view(":-. ").find(static_cast<char>(c)) == std::string_view::npos) {
      return "";
    }
  }
  if (digits.size() != 2 * kBytes) return "";
  for (size_t at = digits.size() - 2; at > 0; at -= 2) digits.insert(at, ":");
  return digits;
}

void set_port_id(LldpNeighbor& neighbour, uint64_t subtype, std::string_view id) {
  // As lldpd words them.
  constexpr std::array kSubtypes = {"", "ifalias", "", "mac", "ip", "ifname", "", "local"};
  neighbour.port_id_type = subtype < kSubtypes.size() ? kSubtypes[subtype] : "";
  neighbour.port_id = id;
}

void set_capabilities(LldpNeighbor& neighbour, uint8_t enabled) {
  constexpr uint8_t kBridgeOrRouter = 0x28;
  constexpr uint8_t kStationOnly = 0x01;
  neighbour.chassis.forwards = (enabled & kBridgeOrRouter) != 0;
  neighbour.chassis.is_station = (enabled & kStationOnly) != 0;
}

// A port hears one device twice if that speaks CDP too, or if its NIC speaks LLDP, with no name,
// beside it. Otherwise there is a silent switch between, or an old neighbour has yet to expire.
std::optional<wire::Survey::Neighbour> far_end_of(std::span<const LldpNeighbor> heard) {
  const bool some_named =
      std::ranges::any_of(heard, [](const auto& it) { return !system_name_of(it).empty(); });
  std::optional<wire::Survey::Neighbour> far;
  for (const LldpNeighbor& it : heard) {
    const std::string device = system_name_of(it);
    const std::vector<std::string> names = port_names_of(it);
    if (device.empty() && (some_named || names.empty())) continue;
    if (!far) {
      wire::Survey::Neighbour& first = far.emplace();
      first.set_device(device);
      first.mutable_port_names()->Add(names.begin(), names.end());
      first.set_is_switch(is_from_switch(it, names));
    } else if (device != far->device() ||
               std::ranges::find_first_of(names, far->port_names()) == names.end()) {
      return std::nullopt;
    }
  }
  return far;
}

wire::Survey switch_survey(const std::string& device, Findings findings,
                           std::span<const PortReading> ports) {
  fold_subinterfaces(findings, ports);
  wire::Survey survey;
  survey.set_device(device);
  for (const auto& [name, found] : findings) {
    if (survey.ports_size() == kMostSurveyedPorts) break;
    if (name.empty() || name != lldp_text(name)) continue;
    wire::Survey::Port port;
    port.set_name(name);
    for (const IpAddress& it : found.addresses) {
      if (may_answer_traces(it) && port.addresses_size() < kMostAddressesOfPort)
        port.add_addresses(it.bytes());
    }
    if (auto far = far_end_of(found.heard); far && !is_for_management(name))
      *port.mutable_neighbour() = std::move(*far);
    if (port.has_neighbour() || !port.addresses().empty()) *survey.add_ports() = std::move(port);
  }
  add_aliases(findings, survey);
  while (survey.ByteSizeLong() > kLargestSurveyBytes) {
    const int half = survey.ports_size() / 2;
    survey.mutable_ports()->DeleteSubrange(half, survey.ports_size() - half);
  }
  return survey;
}

uint64_t states_of(std::span<const PortReading> ports) {
  size_t hash = 0;
  for (const PortReading& it : ports) {
    boost::hash_combine(hash, it.port);
    boost::hash_combine(hash, it.level(Metric::UP).value_or(-1));
    boost::hash_combine(hash, it.changed_at_s.value_or(-1));
  }
  return hash;
}

}  // namespace fabricscope::agent
