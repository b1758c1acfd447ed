#include "collector/discovery/traced_cables.h"

#include <algorithm>
#include <map>

namespace fabricscope::collector {
namespace {

// Traced trunks take the place of the draft's only when there are this many for each.
constexpr double kReplacingShare = 0.5;

using End = TracedFabric::End;
using Trunk = TracedFabric::Trunk;

class CableLayer {
 public:
  CableLayer(const TracedFabric& traced, SwitchMatch match, const AddressBook& book, Draft& draft)
      : traced_(traced), match_(std::move(match)), book_(book), draft_(draft) {}

  void add_drops(const NicBook& nics) {
    for (const TracedFabric::Drop& it : traced_.drops) {
      if (const auto nic = draft_.find_nic(it.nic)) {
        if (draft_.neighbour(*nic) == matched(it.leaf)) give_address(far_end(*nic), it.leaf);
        continue;
      }
      const auto host = draft_.base().find_host(host_of(it.nic));
      const auto id = nics.find(it.nic);
      if (!host || !id) continue;
      // With a file, it is a NIC whose port another cable has taken.
      const auto planned = draft_.base().find_port(*host, port_of(it.nic));
      if (!nics.nics()[*id].placed || (draft_.has_file() && (!planned || !matched(it.leaf))))
        continue;
      draft_.add_cable(planned ? draft_.port(*planned) : Port{*host, port_of(it.nic)},
                       make_port(it.leaf, {}, std::string(draft_.device(*host).name)),
                       Witness::kTraces);
    }
  }

  void add_trunks(const SurveyBook& surveys) {
    std::map<std::pair<DeviceId, DeviceId>, std::vector<Trunk>> between_known;
    std::vector<Trunk> left;
    for (const Trunk& it : traced_.trunks) {
      if (fit_by_address(it.a, it.b) || fit_by_address(it.b, it.a)) continue;
      const auto a = matched(it.a);
      const auto b = matched(it.b);
      if (!a || !b) {
        left.push_back(it);
      } else if (*a != *b) {
        between_known[std::minmax(*a, *b)].push_back(*a < *b ? it : Trunk{it.b, it.a});
      }
    }
    for (const auto& [ends, trunks] : between_known) {
      if (!fit_by_number(ends.first, ends.second, trunks))
        left.insert(left.end(), trunks.begin(), trunks.end());
    }
    if (left.empty()) return;
    std::vector<PortId> bare = bare_trunks();
    if (!draft_.has_file() && !bare.empty()) lay_unrivalled(left, bare);
    if (bare.empty() ? !draft_.has_file() : may_replace(bare, left, surveys)) {
      for (const PortId port : bare) draft_.remove_cable(port);
      for (const Trunk& it : left) lay(it);
    } else {
      for (const Trunk& it : left) fit_loosely(it);
    }
  }

 private:
  std::optional<DeviceId> matched(const End& end) const {
    return end.at == TracedFabric::kUnseen ? std::nullopt : match_[end.at];
  }

  DeviceId device_of(const End& end) {
    if (end.at == TracedFabric::kUnseen) return unseen_switch(draft_);
    const DeviceId device =
        match_[end.at] ? match_[end.at].value_or(DeviceId())
                       : draft_.add_device(traced_.switches[end.at].name, false, Standing::kTraced);
    match_[end.at] = device;
    return device;
  }

  // Named as its switch names it, or else by its address, or else by what it faces. A name that is
  // an address is not looked for among the switch's, which may be those of a whole tier.
  Port make_port(const End& end, const End& far, const std::string& far_name) {
    const DeviceId device = device_of(end);
    Port port{device, "", end.address, end.loose};
    const bool unseen = end.at == TracedFabric::kUnseen;
    if (end.address && !end.loose) {
      const auto owner = book_.find(*end.address);
      const bool is_named = owner != book_.end() && !owner->second.port.empty();
      port.name =
          is_named ? draft_.free_port_name(device, owner->second.port) : end.address->text();
    } else if (unseen && far.address && !far.loose) {
      port.name = far.address->text();
    } else {
      port.name = draft_.free_port_name(device, (unseen ? "" : "to-") + far_name);
    }
    return port;
  }

  void lay(const Trunk& trunk) {
    const std::string a = draft_.device(device_of(trunk.a)).name;
    const std::string b = draft_.device(device_of(trunk.b)).name;
    // As one that a device has seen is, it is written from the lesser name.
    Port from = make_port(trunk.a, trunk.b, b);
    Port to = make_port(trunk.b, trunk.a, a);
    if (b < a) std::swap(from, to);
    draft_.add_cable(std::move(from), std::move(to), Witness::kTraces);
  }

  // Lays the trunks that no bare cable could be, working outwards from the switches that are known.
  // Leaves the rest, and the bare cables that they could be.
  void lay_unrivalled(std::vector<Trunk>& trunks, std::vector<PortId>& bare) {
    using Key = std::pair<std::optional<DeviceId>, std::optional<DeviceId>>;
    const std::set<std::optional<DeviceId>> known(match_.begin(), match_.end());
    const auto if_known = [&](DeviceId it) {
      return known.contains(it) ? std::optional(it) : std::nullopt;
    };
    const auto key_of_cable = [&](PortId it) -> Key {
      return std::minmax({if_known(draft_.owner(it)), if_known(draft_.neighbour(it))});
    };
    std::set<Key> cable_keys;
    for (const PortId port : bare) cable_keys.insert(key_of_cable(port));
    std::set<Key> trunk_keys;
    std::vector<Trunk> free;
    std::erase_if(trunks, [&](const Trunk& it) {
      const Key key = std::minmax({matched(it.a), matched(it.b)});
      trunk_keys.insert(key);
      if (!cable_keys.contains(key)) free.push_back(it);
      return !cable_keys.contains(key);
    });
    std::erase_if(bare, [&](PortId it) { return !trunk_keys.contains(key_of_cable(it)); });
    const auto lay_if_joined = [&](const Trunk& it) {
      const bool joined = matched(it.a) || matched(it.b);
      if (joined) lay(it);
      return joined;
    };
    while (std::erase_if(free, lay_if_joined) > 0) {
    }
    trunks.insert(trunks.end(), free.begin(), free.end());
  }

  // A port keeps an address of its own, unless its switch answers from another.
  void give_address(PortId id, const End& end) {
    Port& port = draft_.port(id);
    if (!end.address || port.address == end.address || (port.address && !end.loose)) return;
    const auto owner = book_.find(*end.address);
    if (owner != book_.end() && draft_.find_port(owner->second.device, owner->second.port)) return;
    if (port.address && is_filed(*end.address)) return;
    port.address = end.address;
    port.loose = end.loose;
  }

  // As an address that several ports of a switch have in the file.
  bool is_filed(const IpAddress& address) const {
    return draft_.base().find_address(address).has_value();
  }

  bool fit_by_address(const End& near, const End& far) {
    const auto port = port_with_address(near, book_, draft_);
    if (port && draft_.neighbour(*port) == matched(far)) give_address(far_end(*port), far);
    return port.has_value();
  }

  // The ports of `a` whose cables lead to `b`.
  std::vector<PortId> cables_between(DeviceId a, DeviceId b) const {
    std::vector<PortId> ports = draft_.device(a).ports;
    std::erase_if(ports, [&](PortId it) { return draft_.neighbour(it) != b; });
    return ports;
  }

  bool is_bare(PortId port) const {
    return !draft_.port(port).address && !draft_.port(far_end(port)).address;
  }

  // Where there is only one cable that it can be, or no port has an address of its own.
  bool fit_by_number(DeviceId a, DeviceId b, const std::vector<Trunk>& trunks) {
    const Trunk& trunk = trunks.front();
    const auto is_exact = [](const End& end) { return end.address && !end.loose; };
    std::vector<PortId> cables = cables_between(a, b);
    if (is_exact(trunk.a) || is_exact(trunk.b)) {
      std::erase_if(cables, [&](PortId it) { return !is_bare(it); });
      if (cables.size() > 1) return false;
    }
    if (trunks.size() > 1 || cables.empty()) return false;
    for (const PortId port : cables) {
      give_address(port, trunk.a);
      give_address(far_end(port), trunk.b);
    }
    return true;
  }

  // A trace then names the switch, and leaves open which of its parallel cables it came by.
  void fit_loosely(const Trunk& trunk) {
    const auto a = matched(trunk.a);
    const auto b = matched(trunk.b);
    if (!a || !b) return;
    for (const PortId port : cables_between(*a, *b)) {
      if (!is_bare(port)) continue;
      give_address(port, {trunk.a.at, trunk.a.address, true});
      give_address(far_end(port), {trunk.b.at, trunk.b.address, true});
      return;
    }
  }

  std::vector<PortId> bare_trunks() const {
    std::vector<PortId> ports;
    for (uint32_t id = 0; id < draft_.port_count(); id += 2) {
      const PortId port{id};
      if (draft_.exists(port) && draft_.is_trunk(port) && is_bare(port)) ports.push_back(port);
    }
    return ports;
  }

  // Counters are matched to ports by name, and a file knows more than silence does.
  bool may_replace(const std::vector<PortId>& bare, const std::vector<Trunk>& traced,
                   const SurveyBook& surveys) const {
    std::set<std::optional<DeviceId>> polled;
    for (const auto& [name, entry] : surveys.entries())
      polled.insert(draft_.base().match_device(name));
    const auto is_polled = [&](PortId it) {
      return polled.contains(draft_.owner(it)) || polled.contains(draft_.neighbour(it));
    };
    const auto is_unseen = [](const Trunk& it) {
      return it.a.at == TracedFabric::kUnseen || it.b.at == TracedFabric::kUnseen;
    };
    return static_cast<double>(traced.size()) >=
               kReplacingShare * static_cast<double>(bare.size()) &&
           std::none_of(bare.begin(), bare.end(), is_polled) &&
           std::none_of(traced.begin(), traced.end(), is_unseen);
  }

  const TracedFabric& traced_;
  SwitchMatch match_;
  const AddressBook& book_;
  Draft& draft_;
};

}  // namespace

DeviceId unseen_switch(Draft& draft) {
  // It is among the last devices to be added.
  for (size_t at = draft.devices().size(); at-- > draft.base().devices().size();) {
    if (draft.devices()[at].standing == Standing::kUnseen)
      return DeviceId{static_cast<uint32_t>(at)};
  }
  return draft.add_device("unseen", false, Standing::kUnseen);
}

void add_traced_cables(const TracedFabric& traced, SwitchMatch match, const AddressBook& book,
                       const NicBook& nics, const SurveyBook& surveys, Draft& draft) {
  CableLayer layer(traced, std::move(match), book, draft);
  layer.add_drops(nics);
  layer.add_trunks(surveys);
}

}  // namespace fabricscope::collector
