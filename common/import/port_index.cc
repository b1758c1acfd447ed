#include "common/import/port_index.h"

#include <algorithm>

#include <boost/unordered/unordered_flat_map.hpp>

namespace fabricscope::import {
namespace {

// "Ethernet1/1" is better than "Eth1/1", "Ethernet 1/1" or "ETHERNET1/1".
bool is_better_port_name(std::string_view name, std::string_view than) {
  const auto rank = [](std::string_view it) {
    const auto spaces = std::count(it.begin(), it.end(), ' ');
    const bool has_lower_case =
        std::any_of(it.begin(), it.end(), [](unsigned char c) { return std::islower(c); });
    return std::tuple(std::ssize(it) - spaces, -spaces, has_lower_case);
  };
  return name != than && rank(name) > rank(than);
}

class PortIndexer {
 public:
  PortIndex index(const Roster& roster) && {
    by_device_and_key_.reserve(roster.listings.size());
    index_.of_listing.reserve(roster.listings.size());
    index_.names.reserve(2 * roster.listings.size());
    entries_.reserve(2 * roster.listings.size());
    for (const Roster::Listing& listing : roster.listings)
      index_.of_listing.push_back({add_port(listing, 0), add_port(listing, 1)});
    for (size_t at = 0; at < roster.listings.size(); ++at) {
      for (const size_t side : {0, 1})
        add_alias(roster.listings[at], side, index_.of_listing[at][side]);
    }
    for (auto& ports : index_.of_listing) {
      for (uint32_t& port : ports) port = meant_by(port);
    }
    return std::move(index_);
  }

 private:
  static constexpr uint32_t kNone = PortIndex::kUnnamed;

  struct Entry {
    uint32_t source;  // the first to name it
    uint32_t alias_of = kNone;
    bool has_other_alias = false;
    bool is_ambiguous = false;
  };

  uint64_t key_of(uint32_t device, std::string_view name) {
    const auto [spelling, fresh] = key_by_spelling_.try_emplace(name, 0);
    if (fresh) {
      spelling->second =
          keys_.try_emplace(port_key(name), static_cast<uint32_t>(keys_.size())).first->second;
    }
    return uint64_t{device} << 32 | spelling->second;
  }

  uint32_t add_port(const Roster::Listing& listing, size_t side) {
    const std::string_view name = listing.end(side).port;
    if (name.empty()) return kNone;
    const auto [found, fresh] = by_device_and_key_.try_emplace(
        key_of(listing.devices[side], name), static_cast<uint32_t>(entries_.size()));
    const uint32_t port = found->second;
    if (fresh) {
      entries_.push_back({listing.place.source});
      index_.names.push_back(name);
    } else if (entries_[port].source == listing.place.source &&
               is_better_port_name(name, index_.names[port])) {
      index_.names[port] = name;
    }
    return port;
  }

  void add_alias(const Roster::Listing& listing, size_t side, uint32_t port) {
    const std::string& name = listing.end(side).alias;
    if (port == kNone || name.empty()) return;
    const auto found = by_device_and_key_.find(key_of(listing.devices[side], name));
    const uint32_t alias = found == by_device_and_key_.end() ? kNone : found->second;
    // Two files may each give the other's name as the alias.
    if (alias == port || (alias != kNone && entries_[port].alias_of == alias)) return;
    entries_[port].has_other_alias = true;
    if (alias == kNone) return;
    Entry& entry = entries_[alias];
    if (entry.alias_of != kNone && entry.alias_of != port) entry.is_ambiguous = true;
    entry.alias_of = port;
  }

  // Some switches give every port one MAC address, and on some SONiC platforms Ethernet12 has the
  // alias Ethernet4, which is another port's name. Neither alias says anything.
  uint32_t meant_by(uint32_t port) const {
    if (port == kNone) return port;
    const Entry& entry = entries_[port];
    return entry.alias_of == kNone || entry.is_ambiguous || entry.has_other_alias ? port
                                                                                  : entry.alias_of;
  }

  PortIndex index_;
  std::vector<Entry> entries_;
  boost::unordered_flat_map<std::string_view, uint32_t> key_by_spelling_;
  boost::unordered_flat_map<std::string, uint32_t> keys_;
  boost::unordered_flat_map<uint64_t, uint32_t> by_device_and_key_;
};

}  // namespace

PortIndex index_ports(const Roster& roster) { return PortIndexer().index(roster); }

}  // namespace fabricscope::import
