#include "common/import/own_format.h"

#include "common/base/text.h"
#include "common/formats/topology_file.h"

namespace fabricscope::import {
namespace {

bool is_own_topology(const Document& document) {
  const std::string_view text = trim(document.text);
  const auto holds = [&](const char* part) { return text.find(part) != std::string_view::npos; };
  if (text.starts_with('{')) return holds("\"devices\"") ? holds("\"links\"") : holds(" devices:");
  return text.starts_with("devices:") || holds("\ndevices:");
}

Result<Survey> read_own_topology(const Document& document) {
  const auto topology = parse_topology(document.text, document.name);
  if (!topology) return fail(topology.error());
  Survey survey{.segment_block = topology->segment_block()};
  for (const Device& device : topology->devices())
    survey.devices.push_back({device.name, device.is_host, device.location, 0, device.segment});
  const auto end_at = [&](PortId id) {
    const Port& port = topology->port(id);
    return Survey::End{number(port.device), topology->has_name(id) ? port.name : "", port.address,
                       "", port.segment};
  };
  survey.cables.reserve(topology->link_count() / 2);
  for (uint32_t at = 0; at < topology->link_count(); at += 2) {
    const PortId first{at};
    survey.cables.push_back({end_at(first), end_at(far_end(first)), topology->speed_gbps(first),
                             std::string(topology->label(first))});
    survey.cables.back().is_circuit = topology->is_circuit(first);
  }
  return survey;
}

}  // namespace

Format own_format() { return {"fabricscope", is_own_topology, read_own_topology}; }

}  // namespace fabricscope::import
