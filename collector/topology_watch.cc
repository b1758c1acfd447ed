#include "collector/topology_watch.h"

#include <sys/stat.h>

#include <spdlog/spdlog.h>

#include "common/formats/topology_file.h"

namespace fabricscope::collector {

TopologyWatch::Stamp TopologyWatch::stamp() const {
  struct stat about {};
  if (::stat(path_.c_str(), &about) != 0) return {};
  return {static_cast<int64_t>(about.st_dev), static_cast<int64_t>(about.st_ino), about.st_size,
          about.st_ctim.tv_sec, about.st_ctim.tv_nsec};
}

// Half of a file that is being written may well be a sound topology.
std::optional<Topology> TopologyWatch::poll() {
  const Stamp now = stamp();
  return std::exchange(seen_, now) == now && now != read_ ? read() : std::nullopt;
}

std::optional<Topology> TopologyWatch::read() {
  if (path_.empty()) return std::nullopt;
  read_ = stamp();
  auto topology = load_topology(path_);
  problem_ = topology ? "" : topology.error().message;
  if (topology) return std::move(*topology);
  spdlog::error("keeping the topology as it was: {}", problem_);
  return std::nullopt;
}

}  // namespace fabricscope::collector
