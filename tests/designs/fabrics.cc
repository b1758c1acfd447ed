#include "tests/designs/fabrics.h"

#include <fmt/core.h>

namespace fabricscope::testing {
namespace {

std::optional<IpAddress> nth_address(uint32_t number) {
  return IpAddress::parse(
      fmt::format("10.{}.{}.{}", number >> 16, number >> 8 & 255, number & 255));
}

void add_plane(Topology& topology, const PlaneShape& shape, int plane) {
  Segment last = 0x1000;
  const auto add_switch = [&](const char* role, int number) {
    return topology.add_device(fmt::format("p{}-{}-{}", plane, role, number), false, {},
                               Standing::kNamed, ++last);
  };
  const auto trunk = [&](DeviceId device, std::string name) {
    return Port{.device = device,
                .name = std::move(name),
                .segment = shape.cables > 1 ? ++last : Segment()};
  };
  std::vector<DeviceId> spines;
  spines.reserve(shape.spines);
  for (int at = 0; at < shape.spines; ++at) spines.push_back(add_switch("spine", at));
  for (int at = 0; at < shape.nics * shape.hosts / shape.hosts_per_leaf; ++at) {
    const DeviceId leaf = add_switch("leaf", at);
    for (int down = 0; down < shape.hosts_per_leaf; ++down) {
      topology.add_cable({.device = DeviceId(at / shape.nics * shape.hosts_per_leaf + down),
                          .name = fmt::format("eth{}p{}", at % shape.nics, plane),
                          .address = nth_address(1 + static_cast<uint32_t>(topology.nics().size())),
                          .segment = static_cast<Segment>(1 + down)},
                         {leaf, fmt::format("swp{}", down)});
    }
    for (int up = 0; up < shape.spines * shape.cables; ++up) {
      Port near = trunk(leaf, fmt::format("up{}", up));
      topology.add_cable(std::move(near),
                         trunk(spines[up / shape.cables],
                               fmt::format("swp{}", at * shape.cables + up % shape.cables)));
    }
  }
}

}  // namespace

Topology make_planes(const PlaneShape& shape) {
  Topology topology;
  topology.set_segment_block(IpAddress::parse("fcbb:bb00::"));
  for (int host = 1; host <= shape.hosts; ++host)
    topology.add_device(fmt::format("gpu-{:02}", host), true);
  for (int plane = 0; plane < shape.planes; ++plane) add_plane(topology, shape, plane);
  return topology;
}

Topology make_pods(uint32_t pods, const circuits::Wiring& wiring, bool optical) {
  Topology topology;
  const auto port = [&](DeviceId device, std::string name, uint32_t place) {
    return Port{device, std::move(name), nth_address((number(device) + 1) << 8 | (place + 1))};
  };
  for (uint32_t spine = 0; spine < 2 * pods; ++spine)
    topology.add_device(fmt::format("spine-{}", spine), false);
  for (uint32_t at = 0; at < 2 * pods; ++at) {
    const DeviceId leaf = topology.add_device(fmt::format("leaf-{}", at), false);
    for (uint32_t n = 0; n < 4; ++n) {
      const DeviceId host = topology.add_device(fmt::format("gpu-{:02}", 4 * at + n + 1), true);
      topology.add_cable(port(host, "eth0", 0), port(leaf, fmt::format("swp{}", n), n), 400);
      const uint32_t down = at % 2 * 2 + n % 2;
      topology.add_cable(port(leaf, fmt::format("up{}", n), 4 + n),
                         port(DeviceId{at / 2 * 2 + n / 2}, fmt::format("swp{}", down), down), 400);
    }
  }
  for (const auto& [bundle, count] : wiring) {
    for (uint32_t circuit = 0; circuit < count; ++circuit) {
      const auto end = [&, spine = bundle.spine](uint32_t pod, uint32_t other) {
        Port it = port(DeviceId{2 * pod + spine}, fmt::format("to{}-{}", other, circuit),
                       8 * (other + 1) + circuit);
        it.optical = optical;
        return it;
      };
      topology.add_cable(end(bundle.pod_a, bundle.pod_b), end(bundle.pod_b, bundle.pod_a), 400);
    }
  }
  return topology;
}

}  // namespace fabricscope::testing
