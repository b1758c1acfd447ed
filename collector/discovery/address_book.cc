#include "collector/discovery/address_book.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

constexpr DeviceId kSeveralSwitches{~0U};

void add_owner(AddressBook& book, const IpAddress& address, const AddressOwner& owner) {
  AddressOwner& known = book.try_emplace(address, owner).first->second;
  if (known.device != owner.device) known.device = kSeveralSwitches;
  if (known.port != owner.port) known.port.clear();
}

AddressBook surveyed_addresses(const SurveyBook& surveys, const PlugNames& names,
                               const Topology& base) {
  AddressBook book;
  // A port that is no longer listed may have handed its address on.
  for (const bool current : {true, false}) {
    AddressBook round;
    for (const auto& [name, entry] : surveys.entries()) {
      const auto device = base.match_device(name);
      if (!device || base.device(*device).is_host) continue;
      for (int at = 0; at < entry.survey().ports_size(); ++at) {
        const wire::Survey::Port& port = entry.survey().ports(at);
        if (current != (entry.listed_s(at) == entry.seen_s())) continue;
        for (const std::string& bytes : port.addresses()) {
          const auto address = IpAddress::from_bytes(bytes);
          if (address && !address->is_link_local() && !address->is_loopback())
            add_owner(round, *address, {*device, names.own(*device, port).port});
        }
      }
    }
    book.insert(round.begin(), round.end());
  }
  return book;
}

}  // namespace

AddressBook add_addresses(const SurveyBook& surveys, const PlugNames& names,
                          const TraceGraph& traces, Draft& draft) {
  AddressBook book = surveyed_addresses(surveys, names, draft.base());
  AddressBook filed;
  for (uint32_t id = 0; id < draft.port_count(); ++id) {
    Port& port = draft.port(PortId{id});
    if (!draft.exists(PortId{id}) || draft.is_nic(PortId{id}) || !port.address) continue;
    const auto surveyed = book.find(*port.address);
    if (surveyed == book.end()) {
      add_owner(filed, *port.address, {port.device, port.name});
    } else if (const AddressOwner& owner = surveyed->second;
               owner.device != kSeveralSwitches &&
               (owner.device != port.device || draft.find_port(owner.device, owner.port))) {
      port.address.reset();
    }
  }
  // Of a port's addresses, the one that answers traces, or else one that is likely to.
  const bool traces_are_v6 =
      std::any_of(traces.nodes().begin(), traces.nodes().end(),
                  [](const auto& it) { return it.address && !it.address->is_v4(); });
  const auto rank = [&](const IpAddress& it) {
    return std::tuple(!traces.find(it), it.is_v4() == traces_are_v6, it);
  };
  for (const auto& [address, owner] : book) {
    const auto id =
        owner.device == kSeveralSwitches ? std::nullopt : draft.find_port(owner.device, owner.port);
    if (!id) continue;
    std::optional<IpAddress>& held = draft.port(*id).address;
    if (!held || rank(address) < rank(*held)) held = address;
  }
  book.insert(filed.begin(), filed.end());
  boost::unordered::erase_if(book,
                             [](const auto& it) { return it.second.device == kSeveralSwitches; });
  return book;
}

}  // namespace fabricscope::collector
