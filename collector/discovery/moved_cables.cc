#include "collector/discovery/moved_cables.h"

#include <algorithm>
#include <map>

namespace fabricscope::collector {
namespace {

// Fewer could all have straddled one change of routes.
constexpr uint32_t kFewestTracesToMove = 3;
// A bond has two leaves, and the file gives it one. Where hosts are cabled so, a first hop proves
// nothing.
constexpr ptrdiff_t kBondsOfAHabit = 3;

struct NicMove {
  Port nic;
  Port to;  // with no name if only its switch is known
  Port from;
};

bool has_nics(const Draft& draft, DeviceId device) {
  const std::vector<PortId>& ports = draft.device(device).ports;
  return std::any_of(ports.begin(), ports.end(),
                     [&](PortId it) { return draft.is_nic(far_end(it)); });
}

// A leaf that only bridges answers no trace, and its NICs' first hop is then a switch above it. So
// a NIC has left its leaf only if that is known to answer.
std::vector<NicMove> find_nic_moves(const TracedFabric& traced, const SwitchMatch& match,
                                    const AddressBook& book, const Draft& draft) {
  const std::set<std::optional<DeviceId>> answering(match.begin(), match.end());
  std::vector<NicMove> moves;
  const auto bonds = std::count_if(traced.drops.begin(), traced.drops.end(),
                                   [](const auto& it) { return it.bonded; });
  if (bonds >= kBondsOfAHabit) return moves;
  for (const TracedFabric::Drop& it : traced.drops) {
    const auto nic = draft.find_nic(it.nic);
    const auto leaf = match[it.leaf.at];
    if (!nic || !leaf || !it.leaf.address || !it.steady || draft.is_settled(*nic)) continue;
    const Port& planned = draft.port(far_end(*nic));
    const auto port = port_with_address(it.leaf, book, draft);
    if (port && planned.address && draft.is_nic(far_end(*port))) {
      if (*port != far_end(*nic) && !draft.is_settled(*port))
        moves.push_back({draft.port(*nic), draft.port(*port), planned});
    } else if (*leaf != planned.device && answering.contains(planned.device) &&
               has_nics(draft, *leaf)) {
      moves.push_back({draft.port(*nic), {*leaf, "", it.leaf.address, it.leaf.loose}, planned});
    }
  }
  return moves;
}

void move_nics(const TracedFabric& traced, const SwitchMatch& match, const AddressBook& book,
               Draft& draft) {
  std::vector<NicMove> moves = find_nic_moves(traced, match, book, draft);
  std::map<DeviceId, std::vector<std::string>> vacated;
  std::map<DeviceId, uint32_t> arrivals;
  for (const NicMove& it : moves) {
    vacated[it.from.device].push_back(it.from.name);
    ++arrivals[it.to.device];
  }
  for (NicMove& it : moves) {
    const DeviceId leaf = it.to.device;
    if (it.to.name.empty()) {
      // One NIC has come and one has gone, so two cables have changed places.
      it.to.name = vacated[leaf].size() == 1 && arrivals[leaf] == 1
                       ? vacated[leaf].front()
                       : draft.free_port_name(leaf, "to-" + draft.device(it.nic.device).name);
    }
    draft.rewire(it.nic, it.to, Witness::kTraces);
  }
}

// The port at the other end of `end`'s subnet, if it is on `device`.
std::optional<PortId> mate_on(DeviceId device, const TracedFabric::End& end,
                              const AddressBook& book, const Draft& draft) {
  for (const bool in_fours : {false, true}) {
    const IpAddress mate = mate_of(end.address.value_or(IpAddress()), in_fours);
    if (const auto port = port_with_address({.address = mate}, book, draft))
      return draft.owner(*port) == device ? port : std::nullopt;
  }
  return std::nullopt;
}

void move_trunks(const TracedFabric& traced, const SwitchMatch& match, const AddressBook& book,
                 Draft& draft) {
  std::map<PortId, PortId> moves;
  const auto check = [&](const TracedFabric::End& near, const TracedFabric::End& far) {
    const auto port = port_with_address(near, book, draft);
    const auto before = far.at == TracedFabric::kUnseen ? std::nullopt : match[far.at];
    const auto mate = port && before ? mate_on(*before, near, book, draft) : std::nullopt;
    if (port && mate && *mate != far_end(*port) && !draft.is_settled(*port) &&
        !draft.is_settled(*mate) && draft.port(far_end(*port)).address)
      moves.insert(std::minmax(*port, *mate));
  };
  for (const TracedFabric::Trunk& it : traced.trunks) {
    if (it.traces < kFewestTracesToMove) continue;
    check(it.a, it.b);
    check(it.b, it.a);
  }
  for (const auto& [a, b] : moves) draft.rewire(draft.port(a), draft.port(b), Witness::kTraces);
}

}  // namespace

void move_cables(const TracedFabric& traced, const SwitchMatch& match, const AddressBook& book,
                 Draft& draft) {
  move_nics(traced, match, book, draft);
  move_trunks(traced, match, book, draft);
}

}  // namespace fabricscope::collector
