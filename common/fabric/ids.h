#pragma once

#include <cstddef>
#include <cstdint>

namespace fabricscope {

// Dense within one version of the topology. Cable N has the ports 2N and 2N+1, and a directed link
// has the number of the port that it leaves by. A NIC is a port of a host.
enum class DeviceId : uint32_t {};
enum class PortId : uint32_t {};
enum class LinkId : uint32_t {};

// Never reused, whatever happens to the topology or the collector.
enum class FlowId : uint64_t {};

template <class Id>
constexpr size_t index(Id id) {
  return static_cast<size_t>(id);
}

constexpr uint32_t number(DeviceId id) { return static_cast<uint32_t>(id); }
constexpr uint32_t number(PortId id) { return static_cast<uint32_t>(id); }
constexpr uint32_t number(LinkId id) { return static_cast<uint32_t>(id); }
constexpr uint64_t number(FlowId id) { return static_cast<uint64_t>(id); }

constexpr PortId far_end(PortId port) { return PortId{number(port) ^ 1U}; }
constexpr LinkId link_from(PortId port) { return LinkId{number(port)}; }
constexpr LinkId link_into(PortId port) { return link_from(far_end(port)); }
constexpr PortId from_port(LinkId link) { return PortId{number(link)}; }
constexpr PortId to_port(LinkId link) { return far_end(from_port(link)); }
constexpr LinkId opposite(LinkId link) { return LinkId{number(link) ^ 1U}; }

}  // namespace fabricscope
