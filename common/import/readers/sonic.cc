// A SONiC switch's config_db.json, whose DEVICE_NEIGHBOR table plans its cables.

#include <map>

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/import/readers/json_values.h"
#include "common/import/readers/readers.h"
#include "common/import/readers/scanning.h"
#include "common/import/readers/survey_draft.h"

namespace fabricscope::import {
namespace {
namespace sonic {

using Table = boost::unordered_flat_map<std::string_view, LooseJson>;

Table index_of(LooseJson table) {
  const auto rows = table.members();
  return {rows.begin(), rows.end()};
}

template <class Map>
typename Map::mapped_type lookup(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? typename Map::mapped_type{} : found->second;
}

// "Ethernet0|10.0.0.0/31"
std::pair<std::string_view, std::string_view> halves(std::string_view key) {
  const size_t bar = key.find('|');
  return {key.substr(0, bar), bar == std::string_view::npos ? "" : key.substr(bar + 1)};
}

std::optional<bool> is_host(std::string_view type) {
  if (scanning::is_among(type, {"Server", "SonicHost", "SmartSwitchDPU"})) return true;
  if (scanning::mentions(type, {"Router", "ToR", "Aggregator"})) return false;
  return std::nullopt;
}

// The addresses at both ends of the switch's routed ports.
class Addresses {
 public:
  explicit Addresses(LooseJson config) {
    for (const char* table : {"INTERFACE", "PORTCHANNEL_INTERFACE", "VLAN_INTERFACE"}) {
      for (const auto& [key, row] : config[table].members()) {
        const auto [interface, prefix] = halves(key);
        const auto address = address_without_prefix(prefix);
        if (!address || address->is_link_local()) continue;
        auto& chosen = of_interface_[interface];
        if (!chosen || (address->is_v4() && !chosen->is_v4())) chosen = address;
      }
    }
    for (const char* table : {"PORTCHANNEL_MEMBER", "VLAN_MEMBER"}) {
      for (const auto& [key, row] : config[table].members()) {
        const auto [group, member] = halves(key);
        if (row["tagging_mode"].text() != "tagged") group_of_.emplace(member, group);
      }
    }
    for (const auto& [key, row] : config["BGP_NEIGHBOR"].members()) {
      const auto local = IpAddress::parse(row["local_addr"].text());
      // The key may begin with a VRF's name.
      const auto peer = IpAddress::parse(key.substr(key.rfind('|') + 1));
      if (local && peer) of_peer_[{*local, row["name"].text()}] = peer;
    }
  }

  // A port answers with its own address, or that of the port channel or VLAN that it is in.
  std::optional<IpAddress> of_port(std::string_view port) const {
    const std::string_view group = lookup(group_of_, port);
    for (const std::string_view interface : {port, group, lookup(group_of_, group)}) {
      if (const auto address = lookup(of_interface_, interface)) return address;
    }
    return std::nullopt;
  }

  // Only a switch's ports may share an address.
  std::optional<IpAddress> of_peer(std::string_view port, const Survey::Device& peer) const {
    const auto local = peer.is_host == false ? of_port(port) : lookup(of_interface_, port);
    return local ? lookup(of_peer_, {*local, peer.name}) : std::nullopt;
  }

 private:
  boost::unordered_flat_map<std::string_view, std::optional<IpAddress>> of_interface_;
  boost::unordered_flat_map<std::string_view, std::string_view> group_of_;
  std::map<std::pair<IpAddress, std::string_view>, std::optional<IpAddress>> of_peer_;
};

void add_neighbors(LooseJson config, uint32_t local, SurveyDraft& draft) {
  const Table ports = index_of(config["PORT"]);
  const Table management_ports = index_of(config["MGMT_PORT"]);
  const Table metadata = index_of(config["DEVICE_NEIGHBOR_METADATA"]);
  const Addresses addresses(config);
  boost::unordered_flat_map<std::string_view, std::string_view> by_alias;
  for (const auto& [name, row] : ports) by_alias.emplace(row["alias"].text(), name);

  const auto neighbors = config["DEVICE_NEIGHBOR"].members();
  draft.cables().reserve(neighbors.size());
  for (const auto& [key, row] : neighbors) {
    // Early releases keyed the table by the neighbour's name.
    const bool by_peer = static_cast<bool>(row["local_port"]);
    std::string_view port = by_peer ? row["local_port"].text() : key;
    const std::string_view name = by_peer && !row["name"] ? key : row["name"].text();
    if (name.empty()) {
      draft.skip(0, fmt::format("skipped the neighbour on {}, which has no name",
                                scanning::excerpt(port)));
      continue;
    }
    if (!ports.contains(port) && by_alias.contains(port)) port = by_alias[port];
    const LooseJson settings = lookup(ports, port);
    const std::string_view type = (row["type"] ? row : lookup(metadata, name))["type"].text();
    const uint32_t peer = draft.device(name, 0, is_host(type));
    const double mbps = settings["speed"].number().value_or(0);
    draft.cables().push_back(
        {.a = {local, std::string(port), addresses.of_port(port),
               std::string(settings["alias"].text())},
         .b = {peer, std::string(row["port"].text()), addresses.of_peer(port, draft[peer])},
         .speed_gbps = mbps > 0 ? std::optional(mbps / 1000) : std::nullopt,
         .is_management = port == "eth0" || management_ports.contains(port) ||
                          scanning::mentions(type, {"Mgmt"})});
  }
}

Result<Survey> read(const Document& document) {
  SurveyDraft draft;
  bool is_named = true;
  FABRICSCOPE_TRY(for_each_json(document, [&](LooseJson config) {
    if (!config["DEVICE_NEIGHBOR"]) return;
    const std::string_view name = config["DEVICE_METADATA"]["localhost"]["hostname"].text();
    is_named &= !name.empty();
    add_neighbors(config, draft.device(name, 0, false), draft);
  }));
  if (draft.cables().empty()) {
    return fail(
        "{}:1: it has no DEVICE_NEIGHBOR entries, so it says nothing of cabling; give the output "
        "of 'lldpctl -f json' from this switch",
        document.name);
  }
  if (!is_named) {
    return fail("{}:1: DEVICE_METADATA gives no hostname, so the switch has no name",
                document.name);
  }
  return draft.finish();
}

bool recognizes(const Document& document) {
  return is_json_with(document, {"DEVICE_METADATA", "DEVICE_NEIGHBOR"});
}

}  // namespace sonic
}  // namespace

Format sonic_format() { return {"sonic", sonic::recognizes, sonic::read}; }

}  // namespace fabricscope::import
