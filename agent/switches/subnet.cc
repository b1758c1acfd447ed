#include "agent/switches/subnet.h"

#include <fmt/core.h>

#include "common/import/readers/infiniband_names.h"

namespace fabricscope::agent {
namespace {

std::vector<import::InfinibandNode> nodes_to_name(const std::vector<SubnetNode>& nodes) {
  std::vector<import::InfinibandNode> described;
  described.reserve(nodes.size());
  for (const SubnetNode& node : nodes) {
    import::InfinibandNode& it = described.emplace_back();
    it.guid = node.guid;
    it.is_adapter = node.kind == SubnetNode::Kind::kAdapter;
    if (node.description) it.description = *node.description;
    for (const SubnetNode::Cable& cable : node.cables) it.add_cable(cable.port);
  }
  return described;
}

}  // namespace

// A node that did not describe itself is left out, since under its GUID it would pass for another.
SurveyedSubnet survey_subnet(const std::vector<SubnetNode>& nodes) {
  const std::vector<import::InfinibandNode> described = nodes_to_name(nodes);
  const std::vector<import::InfinibandName> names = import::name_infiniband_nodes(described);
  SurveyedSubnet subnet;
  for (uint32_t at = 0; at < nodes.size(); ++at) {
    const SubnetNode& node = nodes[at];
    if (!node.description) subnet.gaps.push_back(fmt::format("the node {:#018x}", node.guid));
    if (!node.description || node.kind != SubnetNode::Kind::kSwitch) continue;
    for (const uint8_t port : node.silent_ports)
      subnet.gaps.push_back(fmt::format("what is on {}:{}", names[at].device, port));
    wire::Survey survey;
    survey.set_device(names[at].device);
    survey.set_infiniband(true);
    for (const SubnetNode::Cable& cable : node.cables) {
      const import::InfinibandNode& far = described[cable.far_node];
      if (!nodes[cable.far_node].description || far.is_aggregation_node() || cable.far_node == at)
        continue;
      wire::Survey::Port& port = *survey.add_ports();
      port.set_name(names[at].port(described[at], cable.port));
      wire::Survey::Neighbour& neighbour = *port.mutable_neighbour();
      neighbour.set_device(names[cable.far_node].device);
      neighbour.set_is_switch(!far.is_adapter);
      const std::string far_port = names[cable.far_node].port(far, cable.far_port);
      if (!far_port.empty()) neighbour.add_port_names(far_port);
      neighbour.add_port_names(fmt::format("{:#018x}", cable.far_port_guid));
    }
    if (!survey.ports().empty()) subnet.switches.push_back({at, std::move(survey)});
  }
  return subnet;
}

}  // namespace fabricscope::agent
