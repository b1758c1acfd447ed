#include "common/import/management.h"

#include <algorithm>
#include <set>

#include <boost/unordered/unordered_flat_set.hpp>

#include "common/fabric/naming.h"

namespace fabricscope::import {
namespace {

class ManagementFinder {
 public:
  explicit ManagementFinder(Roster& roster) : roster_(roster), signs_(roster.members.size()) {}

  size_t mark() {
    for (const Roster::Listing& listing : roster_.listings) {
      for (const size_t side : {0, 1}) {
        const std::string& port = listing.end(side).port;
        if (is_linux_eth(port) && port.substr(3) != "0")
          signs_[listing.devices[side]].numbers_ports_as_eth = true;
      }
    }
    for (Roster::Listing& listing : roster_.listings) mark_by_ports(listing);
    mark_by_switches();
    return spread_marks();
  }

 private:
  struct Signs {
    bool numbers_ports_as_eth = false;
    bool has_link_to_switch = false;
    std::optional<uint32_t> managed_switch;
    bool manages_several_switches = false;
  };

  bool is_host(uint32_t device) const { return *roster_.members[device].is_host; }

  // A host's eth0 is often its fabric port, and so is that of a switch that goes on with eth1.
  bool is_management_end(const Roster::Listing& listing, size_t side) const {
    const uint32_t device = listing.devices[side];
    const std::string& port = listing.end(side).port;
    if (!is_linux_eth(port)) return names_management_port(port, is_host(device));
    return port.substr(3) == "0" && !is_host(device) && !is_host(listing.devices[1 - side]) &&
           !signs_[device].numbers_ports_as_eth;
  }

  void mark_by_ports(Roster::Listing& listing) {
    const std::array ends = {is_management_end(listing, 0), is_management_end(listing, 1)};
    listing.is_management = listing.cable->is_management || ends[0] || ends[1];
    if (is_host(listing.devices[0]) || is_host(listing.devices[1])) return;
    for (const size_t side : {0, 1}) {
      Signs& signs = signs_[listing.devices[side]];
      const uint32_t far = listing.devices[1 - side];
      if (!listing.is_management) signs.has_link_to_switch = true;
      if (!ends[1 - side] || ends[side]) continue;
      if (signs.managed_switch.value_or(far) != far) signs.manages_several_switches = true;
      signs.managed_switch = far;
    }
  }

  // One is known by its name, or by reaching other switches only at their management ports.
  void mark_by_switches() {
    std::vector<bool> manages(signs_.size());
    for (uint32_t at = 0; at < signs_.size(); ++at) {
      manages[at] =
          !is_host(at) && (names_management_switch(roster_.members[at].name) ||
                           (signs_[at].manages_several_switches && !signs_[at].has_link_to_switch));
    }
    for (Roster::Listing& listing : roster_.listings) {
      if (manages[listing.devices[0]] || manages[listing.devices[1]]) listing.is_management = true;
    }
  }

  // What one file shows of a cable holds for the other files' listings of it.
  size_t spread_marks() {
    using End = std::pair<uint32_t, std::string>;
    const auto identity = [](const Roster::Listing& listing) -> std::pair<End, End> {
      return std::minmax(End(listing.devices[0], port_key(listing.cable->a.port)),
                         End(listing.devices[1], port_key(listing.cable->b.port)));
    };
    std::set<std::pair<End, End>> marked;
    // Far cheaper to look up, and it rules out nearly every listing.
    boost::unordered_flat_set<std::pair<uint32_t, uint32_t>> marked_devices;
    for (const Roster::Listing& it : roster_.listings) {
      if (!it.is_management || it.is_from_topology) continue;
      marked.insert(identity(it));
      marked_devices.insert({{it.devices[0], it.devices[1]}, {it.devices[1], it.devices[0]}});
    }
    for (Roster::Listing& it : roster_.listings) {
      it.is_management = !it.is_from_topology &&
                         marked_devices.contains({it.devices[0], it.devices[1]}) &&
                         marked.contains(identity(it));
    }
    return marked.size();
  }

  Roster& roster_;
  std::vector<Signs> signs_;
};

}  // namespace

size_t mark_management(Roster& roster) { return ManagementFinder(roster).mark(); }

}  // namespace fabricscope::import
