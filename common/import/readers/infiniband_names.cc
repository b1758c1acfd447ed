#include "common/import/readers/infiniband_names.h"

#include <unordered_map>
#include <unordered_set>

#include <fmt/core.h>

#include "common/base/text.h"
#include "common/fabric/topology.h"
#include "common/import/readers/scanning.h"

namespace fabricscope::import {
namespace {

bool is_factory_description(std::string_view description) {
  return scanning::mentions(description, {"Mellanox Technologies", "NVIDIA Corporation"});
}

// "MF0;leaf-04:MQM9701/U1" is leaf-04. The chips of a director share its name, so
// "MF0;core:MCS8500/L01/U1" is core/L01.
std::string infiniband_switch_name(std::string_view description) {
  const size_t semicolon = description.find(';');
  const size_t colon = description.find(':', semicolon);
  if (colon == std::string_view::npos) return std::string(description);
  std::string_view chip = description.substr(colon);
  chip.remove_prefix(std::min(chip.find('/'), chip.size()));
  if (chip.ends_with("/U1")) chip.remove_suffix(3);
  const std::string_view name = trim(description.substr(semicolon + 1, colon - semicolon - 1));
  return name.empty() ? "" : fmt::format("{}{}", name, trim(chip));
}

// Hosts describe an adapter as "HOST ADAPTER". Anything longer is its maker's text.
InfinibandName name_in_description(const InfinibandNode& node) {
  if (is_factory_description(node.description)) return {};
  if (!node.is_adapter) return {infiniband_switch_name(node.description)};
  scanning::Cursor words(node.description);
  const std::string_view host = words.word();
  const std::string_view adapter = words.word();
  if (!words.rest().empty() || (!adapter.empty() && port_name_problem(adapter))) return {};
  // It was described before the host had learned its name.
  const bool nameless = host == "localhost" || host.starts_with("localhost.") || host == "(none)";
  return {std::string(nameless ? "" : host), std::string(adapter)};
}

// The names, in lower case, that more than one machine claims.
std::unordered_set<std::string> contested_names(const std::vector<InfinibandNode>& nodes,
                                                const std::vector<InfinibandName>& names) {
  std::unordered_set<std::string> contested;
  std::unordered_map<std::string, bool> claimed_by_host;
  std::unordered_map<std::string, uint64_t> ports_of_adapter;
  ports_of_adapter.reserve(nodes.size());
  for (size_t at = 0; at < nodes.size(); ++at) {
    const std::string name = scanning::lowered(names[at].device);
    const auto [claim, fresh] = claimed_by_host.try_emplace(name, nodes[at].is_adapter);
    if (!fresh && !(claim->second && nodes[at].is_adapter)) contested.insert(name);
    if (names[at].adapter.empty()) continue;
    // A list of ports gives each port of an adapter its own GUID, so only a port can be a repeat.
    uint64_t& ports = ports_of_adapter[name + ' ' + names[at].adapter];
    if ((ports & nodes[at].cabled_ports) != 0) contested.insert(name);
    ports |= nodes[at].cabled_ports;
  }
  return contested;
}

}  // namespace

bool InfinibandNode::is_aggregation_node() const {
  return is_adapter && scanning::mentions(description, {"Aggregation Node"});
}

std::string InfinibandName::port(const InfinibandNode& node, uint32_t number) const {
  if (!node.is_adapter) return std::to_string(number);
  return adapter.empty() || number == 1 ? adapter : fmt::format("{}:{}", adapter, number);
}

std::vector<InfinibandName> name_infiniband_nodes(const std::vector<InfinibandNode>& nodes) {
  std::vector<InfinibandName> names;
  names.reserve(nodes.size());
  for (const InfinibandNode& node : nodes) names.push_back(name_in_description(node));
  const auto contested = contested_names(nodes, names);
  for (size_t at = 0; at < nodes.size(); ++at) {
    InfinibandName& name = names[at];
    name.by_guid =
        device_name_problem(name.device) || contested.contains(scanning::lowered(name.device));
    if (!name.by_guid) continue;
    name.device = fmt::format("{}-{:016x}", nodes[at].is_adapter ? 'H' : 'S', nodes[at].guid);
  }
  return names;
}

}  // namespace fabricscope::import
