#pragma once

#include <functional>
#include <set>

#include "proto/fabric.pb.h"
#include "proto/survey.pb.h"
#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

// What users and devices might say of a fabric, and how near discovery comes to it.
namespace fabricscope::testing {

inline Topology no_file() {
  Topology none;
  none.mark_discovered();
  return none;
}

inline Topology with_cables(const Topology& topology,
                            const std::function<void(wire::Topology::Cable&)>& edit) {
  wire::Topology message = topology.to_message();
  for (wire::Topology::Cable& cable : *message.mutable_cables()) edit(cable);
  return must(Topology::from_message(message));
}

inline Topology without_addresses(const Topology& topology) {
  return with_cables(topology, [](wire::Topology::Cable& it) {
    it.mutable_a()->clear_address();
    it.mutable_b()->clear_address();
  });
}

// The plugs in two ports change places. Each cable keeps its subnet.
inline Topology with_swap(const Topology& topology, const std::string& one,
                          const std::string& other) {
  wire::Topology message = topology.to_message();
  const auto end = [&](const std::string& name) {
    const uint32_t id = number(port_named(topology, name));
    wire::Topology::Cable& cable = *message.mutable_cables(static_cast<int>(id / 2));
    return id % 2 == 0 ? cable.mutable_a() : cable.mutable_b();
  };
  end(one)->Swap(end(other));
  end(one)->mutable_address()->swap(*end(other)->mutable_address());
  return must(Topology::from_message(message));
}

inline wire::Survey survey_of(const Topology& fabric, const std::string& device, bool neighbours,
                              bool addresses) {
  wire::Survey survey;
  const Device& it = fabric.device(fabric.find_device(device).value());
  survey.set_device(device);
  survey.set_is_host(it.is_host);
  for (const PortId id : it.ports) {
    wire::Survey::Port& port = *survey.add_ports();
    port.set_name(fabric.port(id).name);
    if (addresses) port.add_addresses(fabric.port(id).address.value().bytes());
    if (!neighbours) continue;
    const Device& far = fabric.device(fabric.owner(far_end(id)));
    port.mutable_neighbour()->set_device(far.name);
    port.mutable_neighbour()->add_port_names(fabric.port(far_end(id)).name);
    port.mutable_neighbour()->set_is_switch(!far.is_host);
  }
  return survey;
}

// Whichever end each is written from.
inline std::set<std::string> cable_names(const Topology& topology) {
  std::set<std::string> names;
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    names.insert(
        std::min(topology.link_name(LinkId{id}), topology.link_name(opposite(LinkId{id}))));
  }
  return names;
}

// The addresses of each switch, and of the two ends of each cable: all but the names.
inline std::set<std::set<std::string>> wiring(const Topology& topology) {
  std::set<std::set<std::string>> sets;
  const auto text = [&](PortId port) {
    return topology.port(port).address.value_or(IpAddress()).text();
  };
  for (const Device& device : topology.devices()) {
    std::set<std::string> own;
    for (const PortId port : device.ports) {
      own.insert(text(port));
      sets.insert({text(port), text(far_end(port))});
    }
    sets.insert(own);
  }
  return sets;
}

}  // namespace fabricscope::testing
