#include "common/import/readers/lldp_neighbors.h"

#include <unordered_map>

#include "common/import/readers/scanning.h"
#include "common/import/readers/survey_draft.h"

namespace fabricscope::import {
namespace {
namespace lldp {

// "dumps/lldp-leaf01.json" is leaf01's, and "leaf01.example.com.lldp.txt" keeps its domain.
std::string device_in_file_name(std::string_view path) {
  std::string_view name = path.substr(path.rfind('/') + 1);
  const auto is_padding = [](std::string_view word) {
    return scanning::is_among(scanning::lowered(word),
                              {"json", "json0", "txt", "plain", "out", "log", "lldp", "lldpctl",
                               "lldpcli", "neighbors", "neighbours"});
  };
  for (size_t at = name.find_last_of("._-");
       at != std::string_view::npos && is_padding(name.substr(at + 1));
       at = name.find_last_of("._-")) {
    name = name.substr(0, at);
  }
  const size_t at = name.find_first_of("_-");
  if (at != std::string_view::npos && scanning::lowered(name).starts_with("lldp")) {
    name.remove_prefix(at + 1);
  }
  return std::string(name);
}

Survey::End far_end(const LldpNeighbor& neighbor, uint32_t device) {
  if (id_is_sonic_alias(neighbor)) {
    for (const std::string& name : {neighbor.port_id, neighbor.port_description}) {
      if (!is_sonic_port(name)) continue;
      return {.device = device,
              .port = name,
              .alias = name == neighbor.port_id ? "" : neighbor.port_id};
    }
    // If two switches each gave the other's port by its alias, one cable would look like two.
    if (is_switch_port(neighbor.local_port)) return {.device = device, .alias = neighbor.port_id};
  }
  if (id_is_name(neighbor)) return {.device = device, .port = neighbor.port_id};
  std::string_view name = neighbor.port_description;
  // Junos describes the port by its first logical unit.
  if (name.ends_with(".0")) name.remove_suffix(2);
  // Some switches send the chassis's address from every port.
  return {.device = device,
          .port = std::string(looks_like_port(name) ? name : ""),
          .alias = neighbor.port_id == neighbor.chassis.id ? "" : neighbor.port_id};
}

// "1000BaseTFD", "10GigBaseSR", "25GbaseCR" or "2p5GigT"
std::optional<double> gbps_of(std::string_view mode) {
  const std::string lower = scanning::lowered(mode);
  scanning::Cursor cursor(lower);
  uint32_t rate = 0;
  if (!cursor.number(rate) || rate == 0) return std::nullopt;
  if (cursor.take("g")) return rate;
  if (cursor.take("p5g")) return rate + 0.5;
  if (cursor.take("base")) return rate / 1000.0;
  return std::nullopt;
}

// A Linux switch is managed through eth0. So is a host whose eth0 meets a gigabit copper port.
bool is_management(const LldpNeighbor& neighbor, std::string_view far_port, bool from_switch) {
  if (far_port == "eth0" && runs_switch_linux(neighbor.chassis)) return true;
  if (neighbor.local_port != "eth0") return false;
  const auto is_slow = [](const std::string& mode) { return gbps_of(mode).value_or(2) <= 1; };
  return from_switch || (!neighbor.offered_modes.empty() && gbps_of(neighbor.mode) <= 1 &&
                         std::ranges::all_of(neighbor.offered_modes, is_slow));
}

using Neighbors = std::vector<const LldpNeighbor*>;

// A port hears one device twice if that speaks CDP too, or if its NIC speaks LLDP, with no name,
// beside it. Several devices on one port are behind a switch that keeps silent.
Neighbors one_for_each_port(const std::vector<LldpNeighbor>& neighbors, SurveyDraft& draft) {
  Neighbors chosen;
  std::unordered_map<std::string_view, size_t> by_port;
  for (const LldpNeighbor& neighbor : neighbors) {
    const auto [entry, fresh] = by_port.try_emplace(neighbor.local_port, chosen.size());
    if (fresh) chosen.push_back(&neighbor);
    const LldpNeighbor*& first = chosen[entry->second];
    if (fresh || first == nullptr) continue;
    const LldpChassis& one = first->chassis;
    const LldpChassis& other = neighbor.chassis;
    if (one.name.empty() != other.name.empty()) {
      if (one.name.empty()) first = &neighbor;
    } else if (one.name.empty() ? one.id != other.id : one.name != other.name) {
      draft.skip(neighbor.line,
                 fmt::format("skipped {}, which hears several devices and so shows no one cable",
                             scanning::excerpt(neighbor.local_port)));
      first = nullptr;
    }
  }
  std::erase(chosen, nullptr);
  return chosen;
}

using NamesById = std::unordered_map<std::string_view, std::string_view>;

// Empty where one ID comes with different names.
NamesById names_by_id(const Neighbors& neighbors) {
  NamesById names;
  for (const LldpNeighbor* neighbor : neighbors) {
    const LldpChassis& chassis = neighbor->chassis;
    if (chassis.name.empty() || chassis.id.empty()) continue;
    std::string_view& name = names.try_emplace(chassis.id, chassis.name).first->second;
    if (name != chassis.name) name = "";
  }
  return names;
}

std::optional<uint32_t> add_neighbor(const LldpNeighbor& neighbor, const NamesById& names,
                                     SurveyDraft& draft) {
  const LldpChassis& chassis = neighbor.chassis;
  std::string name = chassis.name;
  if (name.empty() && names.contains(chassis.id)) name = names.at(chassis.id);
  // Any number of hosts may be called localhost.
  if (!name.empty() && name != "localhost" && !name.starts_with("localhost.")) {
    return draft.device(name, neighbor.line, is_host(chassis));
  }
  const std::string port = scanning::excerpt(neighbor.local_port);
  if (chassis.id.empty()) {
    draft.skip(neighbor.line, fmt::format("skipped a neighbour with no name or ID on {}", port));
    return std::nullopt;
  }
  name = chassis.id;
  std::ranges::replace(name, ':', '-');
  if (!draft.find(name)) {
    draft.note(
        neighbor.line,
        fmt::format("the neighbour on {} has no name of its own, so it goes by its chassis ID, {}",
                    port, scanning::excerpt(name)));
  }
  return draft.device(name, neighbor.line, is_host(chassis));
}

}  // namespace lldp
}  // namespace

Result<Survey> survey_of_lldp(const LldpDump& dump, const std::string& file_name) {
  SurveyDraft draft;
  if (dump.neighbors.empty()) draft.note(0, "lldpd has heard from no neighbour");
  std::string name = dump.local.name;
  if (name.empty()) {
    if (dump.neighbors.empty()) return draft.finish();
    name = lldp::device_in_file_name(file_name);
    if (device_name_problem(name) || file_name == "standard input" ||
        file_name.starts_with("/dev/")) {
      return fail(
          "{}:1: it does not say which device it is from; save it in a file named after the device",
          file_name);
    }
    draft.note(0, fmt::format("it does not say which device it is from, so that is taken to be "
                              "'{}', after the file",
                              name));
  }
  const bool from_switch = dump.from_sonic || runs_switch_linux(dump.local) ||
                           std::ranges::any_of(dump.neighbors, [](const LldpNeighbor& neighbor) {
                             return is_switch_port(neighbor.local_port);
                           });
  const uint32_t local = draft.device(name, 0, from_switch ? false : is_host(dump.local));
  const lldp::Neighbors neighbors = lldp::one_for_each_port(dump.neighbors, draft);
  const lldp::NamesById names = lldp::names_by_id(neighbors);
  for (const LldpNeighbor* const heard : neighbors) {
    const LldpNeighbor& neighbor = *heard;
    const auto device = lldp::add_neighbor(neighbor, names, draft);
    if (!device) continue;
    const Survey::End far = lldp::far_end(neighbor, *device);
    draft.cables().push_back({.a = {local, neighbor.local_port},
                              .b = far,
                              .speed_gbps = lldp::gbps_of(neighbor.mode),
                              .is_management = lldp::is_management(neighbor, far.port, from_switch),
                              .line = neighbor.line});
  }
  return draft.finish();
}

}  // namespace fabricscope::import
