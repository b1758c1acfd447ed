#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "common/fabric/path.h"

namespace fabricscope {

// What a plan must work around. Links have a direction: list both for a whole cable.
struct FabricConditions {
  // What other jobs send in the time that the planned flows send their bytes.
  std::map<LinkId, uint64_t> other_bytes;
  // In place of the topology's. A link with neither is taken to have the median speed.
  std::map<LinkId, double> speeds_gbps;
  std::vector<LinkId> avoided;  // crossed only by a flow that has no other path
  std::vector<LinkId> down;     // never crossed
};

// The part of a path that a source port can change: its links from one switch to another.
struct Way {
  static constexpr size_t kMostLinks = Path::kMostSteps - 2;

  // Nothing unless `path` is exact, and leads link by link from one NIC to the other.
  static std::optional<Way> of(const Topology& topology, const Path& path, PortId from, PortId to);
  Path path(const Topology& topology, PortId from, PortId to) const;

  void add(LinkId link) { links[size++] = link; }
  const LinkId* begin() const { return links.data(); }
  const LinkId* end() const { return links.data() + size; }
  auto operator<=>(const Way&) const = default;

  std::array<LinkId, kMostLinks> links{};
  uint8_t size = 0;
};

// Loads that differ only by rounding are the same.
constexpr bool is_lighter(double seconds, double than) { return seconds < than * (1 - 1e-9); }

// The bytes on each link. A link's load is the time that it needs to send them.
class LinkLoads {
 public:
  static Result<LinkLoads> make(const Topology& topology, const FabricConditions& conditions);

  void add(LinkId link, uint64_t bytes) { links_[index(link)].bytes += bytes; }
  void add(const Way& way, uint64_t bytes) {
    for (const LinkId link : way) add(link, bytes);
  }
  void remove(const Way& way, uint64_t bytes) {
    for (const LinkId link : way) links_[index(link)].bytes -= bytes;
  }

  double seconds(LinkId link, uint64_t more_bytes = 0) const {
    const Link& it = links_[index(link)];
    return static_cast<double>(it.bytes + more_bytes) * it.seconds_per_byte;
  }
  // How many more bytes would bring the link's load to `limit_seconds`.
  double room(LinkId link, double limit_seconds) const {
    return (limit_seconds - seconds(link)) / links_[index(link)].seconds_per_byte;
  }
  bool is_down(LinkId link) const { return links_[index(link)].down; }
  bool is_avoided(LinkId link) const { return links_[index(link)].avoided; }
  bool is_open(LinkId link) const { return !is_down(link) && !is_avoided(link); }

 private:
  struct Link {
    uint64_t bytes = 0;
    double seconds_per_byte = 0;
    bool avoided = false;
    bool down = false;
  };

  std::vector<Link> links_;
};

}  // namespace fabricscope
