#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <boost/container_hash/hash.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "collector/discovery/stamps.h"
#include "common/base/ip_address.h"
#include "proto/discovery.pb.h"

namespace fabricscope::collector {

struct AddressHash {
  size_t operator()(const IpAddress& address) const {
    return boost::hash_range(address.octets.begin(), address.octets.end());
  }
};
template <class Value>
using ByAddress = boost::unordered_flat_map<IpAddress, Value, AddressHash>;

// What traces have shown, with no notion of a switch: which address comes just before which, and
// which comes first after a NIC and last before one.
class TraceGraph {
 public:
  using Id = uint32_t;
  static constexpr Id kSilence = ~0U;

  struct Edge {
    Id from;
    uint32_t count;
    Stamp seen;
  };
  struct Node {
    std::optional<IpAddress> address;
    std::string nic;  // "gpu-01:eth0", if it has no address
    Stamp seen = 0;
    std::vector<Edge> before;
    Id first_hop = kSilence;
    // Traces in a row that began with it, or with another, and how often it has come back.
    uint8_t first_hop_run = 0;
    uint8_t other_first_hops = 0;
    uint8_t first_hop_returns = 0;
    // Several leaves answer from it, so it tells nothing.
    bool anycast = false;
    Id anycast_witness = kSilence;

    // These two are what was last made of it. Only one switch leads to a narrow node, so a few
    // recent edges say all that there is to say.
    bool narrow = false;
    std::string switch_name;

    // Its packets take turns between two leaves, as a bond's do.
    bool is_bonded() const;
    bool has_steady_first_hop() const;
  };

  TraceGraph() = default;
  explicit TraceGraph(const stored::Sightings& sightings);
  // Leaves out what has not been seen since `oldest`.
  void save(Stamp oldest, stored::Sightings& sightings) const;

  // A trace is `whole` if `dst` comes right after its last hop. Returns whether it shows a new
  // address, or a NIC in a new place.
  bool add(Stamp now, const std::string& src, const std::string& dst,
           std::span<const std::optional<IpAddress>> hops, bool whole);

  const std::vector<Node>& nodes() const { return nodes_; }
  Node& node(Id id) { return nodes_[id]; }
  std::optional<Id> find(const IpAddress& address) const;
  bool is_usable(Id id) const { return id != kSilence && !nodes_[id].anycast; }

 private:
  Id add_nic(Stamp now, const std::string& name);
  Id add_address(Stamp now, const IpAddress& address);
  bool set_first_hop(Id nic, Id hop);
  void suspect_anycast(Id hop, Id witness);
  void add_edge(Stamp now, Id from, Id to);

  std::vector<Node> nodes_;
  ByAddress<Id> by_address_;
  boost::unordered_flat_map<std::string, Id> by_nic_;
};

}  // namespace fabricscope::collector
