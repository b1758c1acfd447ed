#pragma once

#include <set>
#include <string>

#include "tests/sim/simulation.h"

namespace fabricscope::sim {

// The leaves and spines of a three-tier fabric's pod, by name.
inline std::set<std::string> pod_of(const Topology& topology, DeviceId leaf) {
  std::set<std::string> pod;
  for (const PortId up : topology.device(leaf).ports) {
    if (topology.is_nic(far_end(up))) continue;
    const Device& spine = topology.device(topology.owner(far_end(up)));
    pod.insert(spine.name);
    for (const PortId down : spine.ports) {
      const std::string& name = topology.device(topology.owner(far_end(down))).name;
      if (name.starts_with("leaf")) pod.insert(name);
    }
  }
  return pod;
}

inline std::set<std::string> switches_of(const Topology& topology) {
  std::set<std::string> names;
  for (const Device& it : topology.devices()) {
    if (!it.is_host) names.insert(it.name);
  }
  return names;
}

// With `own_seeds`, each switch gets another seed, made from the function's.
inline void set_hashes(Simulation& sim, const std::set<std::string>& switches,
                       const HashFunction& function, bool own_seeds = false) {
  sim.reroute([&](Routing& routing) {
    for (const std::string& name : switches) {
      const uint32_t id = sim.device(name).id;
      HashFunction its = function;
      if (own_seeds) its.seed = mix(function.seed, id);
      routing.set_hash(DeviceId{id}, its);
    }
  });
}

inline std::vector<api::Incident> polarizations(const Simulation& sim) {
  std::vector<api::Incident> incidents = sim.all();
  std::erase_if(incidents, [](const auto& it) { return it.kind() != "hash_polarization"; });
  return incidents;
}

inline std::set<std::string> suspect_names(const api::Incident& incident) {
  std::set<std::string> names;
  for (const api::Suspect& it : incident.suspects()) names.insert(it.name());
  return names;
}

}  // namespace fabricscope::sim
