#include "common/import/readers/lldp_dump.h"

#include "common/base/text.h"
#include "common/import/readers/json_values.h"
#include "common/import/readers/scanning.h"

namespace fabricscope::import {
namespace {
// In json0 every element is an array of objects. Plain json drops an array of one, drops an object
// that holds only a "value", and turns an object's "name" into a key around it.
namespace lldpd_json {

std::string text_of(LooseJson element) {
  const LooseJson only = element.first();
  return std::string(only["value"] ? only["value"].text() : only.text());
}

// Each element under its name, if it has one. `part` is a key that the element itself holds.
std::vector<std::pair<std::string, LooseJson>> named(LooseJson elements, std::string_view part) {
  std::vector<std::pair<std::string, LooseJson>> all;
  for (const LooseJson element : elements.items()) {
    if (element[part] && !element[part][part]) {
      all.emplace_back(text_of(element["name"]), element);
    } else {
      for (const auto& [name, inner] : element.members()) all.emplace_back(trim(name), inner);
    }
  }
  return all;
}

LldpChassis chassis_in(LooseJson parent) {
  const auto all = named(parent["chassis"], "id");
  if (all.empty() || !all[0].second["id"]) return {};
  const auto& [name, element] = all[0];
  LldpChassis chassis{text_of(element["id"]), name, text_of(element["descr"])};
  for (const LooseJson capability : element["capability"].items()) {
    if (!capability["enabled"].is_true()) continue;
    const std::string_view type = capability["type"].text();
    chassis.is_station |= type == "Station";
    chassis.forwards |= type == "Bridge" || type == "Router";
  }
  return chassis;
}

LldpNeighbor neighbor_on(const std::string& local_port, LooseJson interface) {
  const LooseJson port = interface["port"].first();
  const LooseJson negotiation = port["auto-negotiation"].first();
  LldpNeighbor neighbor{.local_port = local_port,
                        .chassis = chassis_in(interface),
                        .port_id_type = std::string(port["id"].first()["type"].text()),
                        .port_id = text_of(port["id"]),
                        .port_description = text_of(port["descr"]),
                        .mode = text_of(negotiation["current"])};
  for (const LooseJson mode : negotiation["advertised"].items()) {
    neighbor.offered_modes.emplace_back(mode["type"].text());
  }
  return neighbor;
}

}  // namespace lldpd_json
}  // namespace

Result<LldpDump> lldp_dump_in_json(const Document& document) {
  LldpDump dump;
  size_t lists = 0;
  size_t locals = 0;
  bool of_interfaces = false;
  FABRICSCOPE_TRY(for_each_json(document, [&](LooseJson root) {
    const LooseJson sonic = root["lldp_loc_chassis"];
    if (const LooseJson local = (sonic ? sonic : root)["local-chassis"]) {
      ++locals;
      dump.local = lldpd_json::chassis_in(local.first());
      dump.from_sonic = static_cast<bool>(sonic);
    }
    if (root["lldp"]) ++lists;
    for (const auto& [port, interface] :
         lldpd_json::named(root["lldp"].first()["interface"], "chassis")) {
      of_interfaces |= interface["status"] && !interface["rid"];
      dump.neighbors.push_back(lldpd_json::neighbor_on(port, interface));
    }
  }));
  if (lists + locals == 0 || of_interfaces) {
    return fail("{}:1: it is no list of neighbours; give the output of 'lldpctl -f json'",
                document.name);
  }
  if (lists > 1 || locals > 1) {
    return fail("{}:1: it joins several dumps; give each device's in a file of its own",
                document.name);
  }
  return dump;
}

bool runs_switch_linux(const LldpChassis& chassis) {
  return scanning::mentions(chassis.description, {"Cumulus", "SONiC"});
}

// A Linux host calls itself a bridge and a router as soon as it runs containers.
std::optional<bool> is_host(const LldpChassis& chassis) {
  if (runs_switch_linux(chassis)) return false;
  if (chassis.is_station) return true;
  if (chassis.forwards && !scanning::mentions(chassis.description, {" Linux "})) return false;
  return std::nullopt;
}

bool is_switch_port(std::string_view name) {
  return name.starts_with("swp") || name.starts_with("Ethernet");
}

bool is_sonic_port(std::string_view name) {
  return name.starts_with("Ethernet") && parse_number<uint32_t>(name.substr(8));
}

bool looks_like_port(std::string_view text) {
  return text.find(' ') == std::string_view::npos && !port_name_problem(text) &&
         text.find_first_of("0123456789") != std::string_view::npos;
}

// lldpd's own default is a MAC address and Junos's an index. The port's name is then in its
// description, unless someone has written another.
bool id_is_name(const LldpNeighbor& neighbor) {
  if (neighbor.port_id_type == "local") {
    return !parse_number<int>(neighbor.port_id) || !looks_like_port(neighbor.port_description);
  }
  return neighbor.port_id_type != "mac" && neighbor.port_id_type != "ip";
}

bool id_is_sonic_alias(const LldpNeighbor& neighbor) {
  return neighbor.port_id_type == "local" && neighbor.port_id != "eth0" &&
         scanning::mentions(neighbor.chassis.description, {"SONiC"});
}

}  // namespace fabricscope::import
