#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/base/result.h"
#include "common/fabric/routes.h"

namespace fabricscope {

// Makes Paths from the names that another prober gives, and refuses those that no packet could
// take. The routes must outlive it.
class NamedPaths {
 public:
  // "leaf-0" or "leaf-0:swp49"
  struct Stop {
    DeviceId device{};
    std::optional<PortId> port;
  };

  explicit NamedPaths(const Routes& routes);

  // A host may be named with or without its domain.
  Result<Stop> find(std::string_view name);
  // The same, without the cost of a suggestion.
  std::optional<Stop> find_if_known(std::string_view name);

  // Each stop's port is the one that the path leaves by, and the last one's is where it arrives.
  // Parallel links that no port chooses among make a gap.
  Result<Path> through(std::span<const Stop> stops) const;
  // Any shortest path.
  Result<Path> between(const Stop& src, const Stop& dst) const;

 private:
  struct Cabling {
    LinkId first{};
    bool parallel = false;
  };

  struct NameHash {
    using is_transparent = void;
    size_t operator()(std::string_view name) const { return std::hash<std::string_view>()(name); }
  };

  std::optional<DeviceId> device_in(std::string_view name) const;
  Result<> check_order(std::span<const Stop> stops) const;
  Result<> add_step(Path& path, const Stop& from, DeviceId to, std::optional<PortId> arrival) const;
  std::string name_of(const Stop& stop) const;
  DeviceId neighbour(PortId port) const { return topology_.owner(far_end(port)); }
  bool is_host(DeviceId device) const { return topology_.device(device).is_host; }

  const Routes& routes_;
  const Topology& topology_;
  boost::unordered_flat_map<uint64_t, Cabling> cabling_;  // by ordered pair of devices
  boost::unordered_flat_map<std::string, Stop, NameHash, std::equal_to<>> found_;
};

}  // namespace fabricscope
