#include "collector/planning/peer_chooser.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// The best of this many random peers is nearly as good as the best of all.
constexpr size_t kPeersCompared = 8;
// Under one leaf few may have room, and there are few to look at.
constexpr size_t kLocalPeersCompared = 32;

}  // namespace

PeerChooser::PeerChooser(const NicPool& pool, const FlowTable& table, ClassIndex class_index,
                         uint32_t flows_per_nic, uint32_t local_one_in)
    : pool_(pool),
      table_(table),
      class_index_(class_index),
      flows_per_nic_(flows_per_nic),
      local_one_in_(local_one_in) {
  for (const PortId nic : pool.topology().nics()) {
    if (pool.has(nic) && !is_full(nic)) with_room_[pool.group(nic)].push_back(nic);
  }
}

bool PeerChooser::has_room_beside(PortId nic) const {
  const auto found = with_room_.find(pool_.group(nic));
  return found != with_room_.end() && !found->second.empty();
}

bool PeerChooser::wants_local(PortId src) const {
  const std::vector<FlowTable::End>& ends = table_.flows_from(src);
  const auto local = std::count_if(ends.begin(), ends.end(), [&](const FlowTable::End& end) {
    return end.class_index == class_index_ && pool_.leaf(end.peer) == pool_.leaf(src);
  });
  return (local + 1) * local_one_in_ <= table_.count(class_index_, src).probed + 1;
}

std::vector<PortId> PeerChooser::sample_with_room(PortId src, Random& random) {
  std::vector<PortId>& among = with_room_[pool_.group(src)];
  std::vector<PortId> peers;
  for (size_t drawn = 0; drawn < among.size() && peers.size() < kPeersCompared;) {
    std::swap(among[drawn], among[drawn + random() % (among.size() - drawn)]);
    if (is_full(among[drawn])) {
      among[drawn] = among.back();
      among.pop_back();
      continue;
    }
    if (pool_.can_pair(src, among[drawn])) peers.push_back(among[drawn]);
    ++drawn;
  }
  return peers;
}

std::optional<PortId> PeerChooser::choose(PortId src, Random& random) {
  std::vector<PortId> peers;
  if (wants_local(src)) peers = pool_.sample_peers(src, true, kLocalPeersCompared, random);
  if (peers.empty()) peers = sample_with_room(src, random);
  if (peers.empty()) peers = pool_.sample_peers(src, false, kPeersCompared, random);

  const std::vector<FlowTable::End>& ends = table_.flows_from(src);
  std::optional<PortId> best;
  std::tuple<bool, std::ptrdiff_t, uint32_t> least;
  for (const PortId peer : peers) {
    const auto flows_with =
        std::count_if(ends.begin(), ends.end(), [&](const auto& end) { return end.peer == peer; });
    const std::tuple cost(is_full(peer), flows_with, load(peer));
    if (best && cost >= least) continue;
    best = peer;
    least = cost;
  }
  return best;
}

}  // namespace fabricscope::collector
