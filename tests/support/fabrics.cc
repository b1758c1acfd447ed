#include "tests/support/fabrics.h"

#include <fmt/core.h>

namespace fabricscope::testing {

Topology make_topology(const Clos& clos) {
  Topology topology;
  const auto add = [&](const char* pattern, int first, int count, bool is_host) {
    std::vector<DeviceId> devices;
    devices.reserve(count);
    for (int i = first; i < first + count; ++i) {
      devices.push_back(topology.add_device(fmt::format(fmt::runtime(pattern), i), is_host));
    }
    return devices;
  };
  const auto hosts = add("gpu-{:02}", 1, clos.hosts, true);
  const auto leaves = add("leaf-{}", 0, clos.rails * clos.leaves_per_rail, false);
  const auto spines = add("spine-{}", 0, clos.spines, false);

  uint32_t addresses = 0;
  const auto port = [&](DeviceId device, const char* prefix, int position) {
    ++addresses;
    Port made{device, fmt::format("{}{}", prefix, position)};
    if (topology.device(device).is_host || clos.switch_addresses) {
      made.address =
          IpAddress::parse(fmt::format("198.18.{}.{}", addresses / 256, addresses % 256));
    }
    return made;
  };
  const int hosts_per_leaf = clos.hosts / clos.leaves_per_rail;
  for (int host = 0; host < clos.hosts; ++host) {
    for (int rail = 0; rail < clos.rails; ++rail) {
      const DeviceId leaf = leaves[rail * clos.leaves_per_rail + host / hosts_per_leaf];
      Port nic = port(hosts[host], "eth", rail);
      topology.add_cable(std::move(nic), port(leaf, "swp", 1 + host % hosts_per_leaf));
    }
  }
  for (int leaf = 0; leaf < std::ssize(leaves); ++leaf) {
    for (int uplink = 0; uplink < clos.spines * clos.cables; ++uplink) {
      Port up = port(leaves[leaf], "swp", 49 + uplink);
      topology.add_cable(std::move(up), port(spines[uplink / clos.cables], "swp",
                                             1 + leaf * clos.cables + uplink % clos.cables));
    }
  }
  return topology;
}

PortId port_named(const Topology& topology, const std::string& name) {
  const size_t colon = name.find(':');
  const DeviceId device = topology.find_device(name.substr(0, colon)).value();
  return topology.find_port(device, name.substr(colon + 1)).value();
}

}  // namespace fabricscope::testing
