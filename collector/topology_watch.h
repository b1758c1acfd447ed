#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "common/fabric/topology.h"

namespace fabricscope::collector {

// Notices that the topology file has changed, and reads it once it has stopped changing.
class TopologyWatch {
 public:
  // Takes the file as it is now for read, so make it before the first reading.
  explicit TopologyWatch(std::filesystem::path path)
      : path_(std::move(path)), read_(stamp()), seen_(read_) {}

  // Call every second or so. Nothing if there is no news, or if the file cannot be used.
  std::optional<Topology> poll();
  // The same, without waiting for a change.
  std::optional<Topology> read();

  // Why the file as it stands is not in use; empty if it is.
  const std::string& problem() const { return problem_; }

 private:
  // Of the file that the path leads to, which a swapped symbolic link changes too.
  using Stamp = std::array<int64_t, 5>;

  Stamp stamp() const;

  std::filesystem::path path_;
  Stamp read_;
  Stamp seen_;
  std::string problem_;
};

}  // namespace fabricscope::collector
