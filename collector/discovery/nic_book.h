#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "collector/discovery/stamps.h"
#include "common/base/ip_address.h"
#include "proto/agent.pb.h"
#include "proto/discovery.pb.h"

namespace fabricscope::collector {

// Discovery knows a NIC as "gpu-01:eth0", since it may be in no topology.
inline std::string nic_name(const std::string& host, const std::string& port) {
  return host + ":" + port;
}
inline std::string host_of(const std::string& nic) { return nic.substr(0, nic.find(':')); }
inline std::string port_of(const std::string& nic) { return nic.substr(nic.find(':') + 1); }

// The NICs that agents have registered: what they are called, which reach which, and how far apart
// they are.
class NicBook {
 public:
  using Id = uint32_t;
  static constexpr uint8_t kUncounted = 255;

  struct Distance {
    Id peer;
    uint32_t round_trip_ns = 0;  // the least so far; 0 if none
    uint8_t routers = kUncounted;
  };
  struct Nic {
    std::string name;
    std::optional<IpAddress> address;
    std::vector<std::string> aliases;
    std::string labels;  // its host's, with "/" between them
    Stamp seen = 0;
    // It has reached a peer and been traced, so that there is a place for it in the topology.
    bool placed = false;
    std::string leaf;  // that it was last drawn under
    // To the nearest peers that it has had, and to the latest.
    std::vector<Distance> distances;
  };

  NicBook() = default;
  explicit NicBook(const stored::Sightings& sightings);
  // Leaves out what has not been seen since `oldest`.
  void save(Stamp oldest, stored::Sightings& sightings) const;

  // Returns whether there is news that may change the topology.
  bool note(Stamp now, const std::string& host, const wire::Registration& registration);
  // Returns whether it was not placed before.
  bool place(Id nic) { return !std::exchange(nics_[nic].placed, true); }
  // A probe has gone from one to the other. Returns whether that joins two islands.
  bool on_delivery(Id from, const Distance& distance);

  // By NIC, and empty where none shows. What a NIC reached from another leaf no longer holds.
  void set_leaves(const std::vector<std::string>& leaves);

  const std::vector<Nic>& nics() const { return nics_; }
  std::optional<Id> find(const std::string& name) const;
  // The same for all NICs that reach each other, even by way of others.
  Id island(Id nic) const;

 private:
  bool join(Id a, Id b);
  std::vector<Nic> nics_;
  mutable std::vector<Id> islands_;  // by NIC: an earlier one of its island, or itself
  boost::unordered_flat_map<std::string, Id> by_name_;
};

}  // namespace fabricscope::collector
