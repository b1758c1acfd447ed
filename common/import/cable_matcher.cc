#include "common/import/cable_matcher.h"

#include <algorithm>

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/base/text.h"

namespace fabricscope::import {
namespace {

class CableMatcher {
 public:
  CableMatcher(const Roster& roster, const PortIndex& ports, Ledger& ledger)
      : roster_(roster), ports_(ports), ledger_(ledger), plugged_(ports.names.size(), kNone) {
    cabling_.of_listing.assign(roster.listings.size(), Cabling::kOverruled);
    cabling_.cables.reserve(roster.listings.size());
  }

  Result<Cabling> match() && {
    std::vector<size_t> portless;
    for (size_t at = 0; at < roster_.listings.size(); ++at) {
      if (ports_.of_listing[at] == std::array{kNone, kNone}) {
        portless.push_back(at);
      } else {
        FABRICSCOPE_TRY(match_by_port(at));
      }
    }
    join_halves();
    if (!portless.empty()) match_by_devices(portless);
    for (uint32_t& cable : cabling_.of_listing) {
      if (cable != Cabling::kOverruled) cable = joined_to_[cable];
    }
    return std::move(cabling_);
  }

 private:
  static constexpr uint32_t kNone = PortIndex::kUnnamed;
  using Cable = Cabling::Cable;
  using DevicePair = std::pair<uint32_t, uint32_t>;

  static DevicePair pair_of(const Cable& cable) {
    return std::minmax(cable.devices[0], cable.devices[1]);
  }
  static size_t side_at(const Cable& cable, uint32_t device) {
    return cable.devices[0] == device ? 0 : 1;
  }

  Cable as_listed(size_t at) const {
    return {roster_.listings[at].devices, ports_.of_listing[at], roster_.listings[at].place};
  }

  uint32_t add(const Cable& cable) {
    cabling_.cables.push_back(cable);
    return joined_to_.emplace_back(static_cast<uint32_t>(joined_to_.size()));
  }

  void plug(uint32_t id, const Cable& from) {
    Cable& cable = cabling_.cables[id];
    for (const size_t side : {0, 1}) {
      if (from.ports[side] == kNone) continue;
      cable.ports[side_at(cable, from.devices[side])] = from.ports[side];
      plugged_[from.ports[side]] = id;
    }
  }

  std::string end_name(const Cable& cable, size_t side) const {
    const std::string& device = roster_.members[cable.devices[side]].name;
    if (cable.ports[side] == kNone) return device;
    return fmt::format("{}:{}", device, ports_.names[cable.ports[side]]);
  }

  Result<> match_by_port(size_t at) {
    const Cable listed = as_listed(at);
    std::array found = {kNone, kNone};
    for (const size_t side : {0, 1}) {
      if (listed.ports[side] != kNone) found[side] = plugged_[listed.ports[side]];
      if (found[side] == kNone) continue;
      const Cable& cable = cabling_.cables[found[side]];
      const size_t far = 1 - side_at(cable, listed.devices[side]);
      const uint32_t far_port = listed.ports[1 - side];
      if (cable.devices[far] == listed.devices[1 - side] &&
          (cable.ports[far] == far_port || cable.ports[far] == kNone || far_port == kNone))
        continue;
      const std::string claim =
          fmt::format("{} goes to {}", end_name(listed, side), end_name(listed, 1 - side));
      const std::string earlier = "has it go to " + end_name(cable, far);
      // A management port often sees many neighbours, through a switch that passes LLDP on.
      if (!roster_.listings[at].is_management)
        return ledger_.conflict(listed.place, claim, cable.place, earlier);
      ledger_.warn(listed.place, claim, cable.place, earlier);
      return {};
    }
    uint32_t id = std::min(found[0], found[1]);
    if (id == kNone) id = add(listed);
    if (const uint32_t other = std::max(found[0], found[1]); other != kNone) joined_to_[other] = id;
    plug(id, listed);
    cabling_.of_listing[at] = id;
    return {};
  }

  // Each device may know its own port and only the name of its neighbour.
  void join_halves() {
    boost::unordered_flat_map<DevicePair, size_t> positions;
    std::vector<std::array<std::vector<uint32_t>, 2>> groups;
    for (uint32_t id = 0; id < cabling_.cables.size(); ++id) {
      const Cable& cable = cabling_.cables[id];
      if (joined_to_[id] != id || (cable.ports[0] != kNone && cable.ports[1] != kNone)) continue;
      const auto [position, fresh] = positions.try_emplace(pair_of(cable), groups.size());
      if (fresh) groups.emplace_back();
      const uint32_t named = cable.devices[cable.ports[0] == kNone ? 1 : 0];
      groups[position->second][named == pair_of(cable).first ? 0 : 1].push_back(id);
    }
    for (const auto& [some, others] : groups) {
      if (!some.empty() && !others.empty()) join_group(some, others);
    }
  }

  void join_group(const std::vector<uint32_t>& some, const std::vector<uint32_t>& others) {
    if (some.size() == 1 && others.size() == 1) {
      const auto [first, second] = std::minmax(some[0], others[0]);
      plug(first, cabling_.cables[second]);
      joined_to_[second] = first;
      return;
    }
    // To keep both sides would count each cable twice, and to pair them would be a guess.
    const auto& fewer = some.size() < others.size() ? some : others;
    for (const uint32_t id : fewer) joined_to_[id] = Cabling::kOverruled;
    const Cable& cable = cabling_.cables[fewer[0]];
    const size_t side = cable.ports[0] == kNone ? 1 : 0;
    ledger_.note(fmt::format(
        "{}: nothing says which port of {} meets which of {}, so the former stay unknown",
        ledger_.name_of(cable.place), roster_.members[cable.devices[side]].name,
        roster_.members[cable.devices[1 - side]].name));
  }

  // A file that lists two devices twice in the same order means two cables.
  void match_by_devices(const std::vector<size_t>& portless) {
    struct Bundle {
      std::vector<uint32_t> cables;
      uint32_t source = kNone;
      std::array<size_t, 2> next{};  // by the order in which that file lists the devices
    };
    boost::unordered_flat_map<DevicePair, Bundle> bundles;
    const size_t with_ports = cabling_.cables.size();
    for (uint32_t id = 0; id < with_ports; ++id) {
      if (joined_to_[id] == id) bundles[pair_of(cabling_.cables[id])].cables.push_back(id);
    }
    for (const size_t at : portless) {
      const Cable listed = as_listed(at);
      Bundle& bundle = bundles[pair_of(listed)];
      if (std::exchange(bundle.source, listed.place.source) != listed.place.source)
        bundle.next = {};
      size_t& next = bundle.next[listed.devices[0] < listed.devices[1] ? 0 : 1];
      while (next < bundle.cables.size() && bundle.cables[next] < with_ports &&
             cabling_.cables[bundle.cables[next]].place.source == listed.place.source)
        ++next;
      if (next == bundle.cables.size()) bundle.cables.push_back(add(listed));
      cabling_.of_listing[at] = bundle.cables[next++];
    }
  }

  const Roster& roster_;
  const PortIndex& ports_;
  Ledger& ledger_;
  Cabling cabling_;
  std::vector<uint32_t> plugged_;    // the cable in each port
  std::vector<uint32_t> joined_to_;  // by cable; itself unless it proved to be half of another
};

}  // namespace

Result<Cabling> match_cables(const Roster& roster, const PortIndex& ports, Ledger& ledger) {
  return CableMatcher(roster, ports, ledger).match();
}

}  // namespace fabricscope::import
