#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "analyzer/plan/link_loads.h"
#include "analyzer/plan/switch_hash.h"
#include "common/fabric/routes.h"

namespace fabricscope {

// The source ports that a transport can send from.
class SourcePorts {
 public:
  static SourcePorts roce() { return range(49152, 65535).value(); }
  static Result<SourcePorts> range(uint16_t first, uint16_t last);
  static Result<SourcePorts> of(std::vector<uint16_t> ports);

  // Neighbours differ in few bits, and would be a poor sample of a hash.
  std::span<const uint16_t> shuffled() const { return shuffled_; }
  bool contains(uint16_t port) const { return members_[port]; }

 private:
  SourcePorts() = default;

  std::vector<uint16_t> shuffled_;
  std::vector<bool> members_;
};

struct PortMapOptions {
  uint32_t most_traces = 2048;
  uint32_t attempts_per_port = 3;
  // A link is out of reach after this many traces for each link of its group came to its switch
  // and took another. A fair hash is given up on once in e^14, or a million, times.
  uint32_t patience = 14;
  // Traces in a row that gave no exact path, after which the pair is taken to be untraceable.
  uint32_t most_failures = 32;
};

// Learns which source ports take packets from one NIC to another along the wanted paths. It has no
// sockets and no clock: call `want`, then trace what `next_traces` returns and `record` each
// result, until `done`. Where a switch's hash is verified to be linear, ports are aimed; elsewhere
// they are searched for. Either way a wanted path is pursued until a trace confirms its port.
//
// If a path gets no port, as under polarization, plan again with `paths()` as the candidates.
class PortMap {
 public:
  // The references must outlive it. The maps of one topology should share `hashes`.
  static Result<PortMap> make(const Routes& routes, const SourcePorts& ports, SwitchHashes& hashes,
                              PortId from, PortId to, const PortMapOptions& options = {});

  // Each call asks for one more port that takes `path`.
  Result<> want(const Path& path);
  // Asks for this many more traces of any ports, to learn the hashes from.
  void explore(uint32_t traces) { exploring_ += traces; }

  // Empty while a result is awaited, and when nothing is left to try.
  std::vector<uint16_t> next_traces(size_t most);
  // `path` is from Routes::path: with gaps if hops were silent, and empty if the trace was lost.
  // Ports that were not asked for are welcome too.
  void record(uint16_t port, const Path& path);
  // No result is awaited, and each wanted path has its traced ports or has been given up.
  bool done() const;

  // Those that were traced along it. A prediction only ever aims a trace.
  std::vector<uint16_t> ports_for(const Path& path) const;
  // Those that some traced port takes.
  std::vector<Path> paths() const;
  uint32_t traces() const { return traces_; }
  // How often a port took another path than before. Each time, all that was known is dropped.
  uint32_t changes() const { return changes_; }
  bool is_untraceable() const { return failures_ >= options_.most_failures; }

 private:
  struct Sighting {
    std::vector<LinkId> links;  // between switches, from all attempts
    std::optional<Way> way;     // once they join up
    uint32_t attempts = 0;
  };
  // What this pair has seen of a switch's choice.
  struct Fork {
    std::vector<LinkId> group;
    SwitchHash* hash = nullptr;
    std::optional<uint16_t> shift;
    std::vector<std::pair<uint16_t, LinkId>> unshifted;  // seen before the shift was known

    bool can_predict() const { return shift && hash->is_verified(); }
  };
  struct Want {
    Way way;
    size_t ports = 0;
    bool given_up = false;
  };
  enum class Outlook : uint8_t { kStrays, kUnknown, kAsFarAsKnown, kFollows };

  PortMap(const Routes& routes, const SourcePorts& ports, SwitchHashes& hashes, PortId from,
          PortId to, const PortMapOptions& options);

  Fork& fork_at(DeviceId device);
  void learn(uint16_t port, LinkId link);
  void forget_paths();
  std::optional<Way> join(std::span<const LinkId> links) const;
  Outlook outlook(uint16_t port, const Way& way) const;
  size_t missing(const Want& want) const;
  bool is_out_of_reach(const Way& way);
  bool is_spent() const { return traces_ >= options_.most_traces || is_untraceable(); }
  bool may_trace(uint16_t port) const;
  size_t round_size();
  std::optional<uint16_t> next_experiment();
  std::optional<uint16_t> next_port_for(const Way& way);

  const Routes* routes_;
  const SourcePorts* ports_;
  SwitchHashes* hashes_;
  PortId from_;
  PortId to_;
  PortMapOptions options_;
  std::map<uint16_t, Sighting> sightings_;
  std::map<DeviceId, Fork> forks_;
  std::vector<Want> wants_;
  std::vector<uint16_t> experiments_;
  std::vector<uint16_t> awaited_;
  size_t cursor_;  // in the shuffled ports
  uint32_t exploring_ = 0;
  uint32_t traces_ = 0;
  uint32_t failures_ = 0;
  uint32_t changes_ = 0;
};

}  // namespace fabricscope
