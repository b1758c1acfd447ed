#include "analyzer/hashing/link_groups.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "common/fabric/path.h"

namespace fabricscope::analyzer {
namespace {

constexpr uint32_t kNotASwitch = ~0U;
constexpr size_t kLeavesPerWord = 64;

constexpr uint64_t bit_of_leaf(size_t leaf) { return uint64_t{1} << leaf % kLeavesPerWord; }

}  // namespace

bool LinkGroup::leads_to(DeviceId leaf) const {
  return std::binary_search(destinations.begin(), destinations.end(), leaf);
}

LinkGroups::LinkGroups(const Topology& topology, std::span<const LinkId> out_of_use)
    : topology_(topology), numbers_(topology.devices().size(), kNotASwitch) {
  for (const PortId nic : topology.nics()) {
    if (!topology.is_nic(far_end(nic))) leaves_.push_back(topology.owner(far_end(nic)));
  }
  std::sort(leaves_.begin(), leaves_.end());
  leaves_.erase(std::unique(leaves_.begin(), leaves_.end()), leaves_.end());
  if (leaves_.empty()) return;
  words_ = (leaves_.size() + kLeavesPerWord - 1) / kLeavesPerWord;

  uint32_t switches = 0;
  for (const DeviceId leaf : leaves_) numbers_[index(leaf)] = switches++;
  for (size_t device = 0; device < numbers_.size(); ++device) {
    if (!topology.devices()[device].is_host && numbers_[device] == kNotASwitch)
      numbers_[device] = switches++;
  }
  std::vector<bool> is_out(topology.link_count());
  for (const LinkId link : out_of_use) is_out[index(link)] = true;
  neighbours_.resize(switches);
  for (uint32_t link = 0; link < topology.link_count(); ++link) {
    const uint32_t from = numbers_[index(topology.from_device(LinkId{link}))];
    const uint32_t to = numbers_[index(topology.to_device(LinkId{link}))];
    if (from == kNotASwitch || to == kNotASwitch || is_out[link]) continue;
    // Parallel cables are mostly side by side, and a repeat only costs time.
    if (neighbours_[from].empty() || neighbours_[from].back() != to)
      neighbours_[from].push_back(to);
  }
  measure_distances();
  follow_traffic();
}

// A breadth-first search from all the leaves at once, as far as a Path can go.
void LinkGroups::measure_distances() {
  Sets reached(neighbours_.size() * words_);
  for (size_t leaf = 0; leaf < leaves_.size(); ++leaf)
    row(reached, leaf)[leaf / kLeavesPerWord] = bit_of_leaf(leaf);
  rings_.push_back(reached);
  while (rings_.size() <= Path::kMostSteps) {
    Sets ring(reached.size());
    for (size_t here = 0; here < neighbours_.size(); ++here) {
      const auto own = row(ring, here);
      for (const uint32_t there : neighbours_[here]) {
        const auto theirs = row(rings_.back(), there);
        for (size_t word = 0; word < own.size(); ++word) own[word] |= theirs[word];
      }
    }
    uint64_t any = 0;
    for (size_t word = 0; word < ring.size(); ++word) {
      ring[word] &= ~reached[word];
      reached[word] |= ring[word];
      any |= ring[word];
    }
    if (any == 0) return;
    rings_.push_back(std::move(ring));
  }
}

// A spine that lacks a cable to some leaf has ways there through all the other leaves, but no
// traffic comes to take them.
void LinkGroups::follow_traffic() {
  carried_.resize(neighbours_.size() * words_);
  std::fill_n(carried_.begin(), leaves_.size() * words_, ~uint64_t{0});
  std::deque<uint32_t> queue;
  std::vector<bool> is_queued(neighbours_.size());
  for (uint32_t leaf = 0; leaf < leaves_.size(); ++leaf) queue.push_back(leaf);
  Sets onward(words_);
  for (; !queue.empty(); queue.pop_front()) {
    const uint32_t here = queue.front();
    is_queued[here] = false;
    for (const uint32_t there : neighbours_[here]) {
      if (there < leaves_.size()) continue;
      find_onward(here, there, onward);
      const auto theirs = row(carried_, there);
      uint64_t added = 0;
      for (size_t word = 0; word < theirs.size(); ++word) {
        added |= onward[word] & ~theirs[word];
        theirs[word] |= onward[word];
      }
      if (added == 0 || is_queued[there]) continue;
      is_queued[there] = true;
      queue.push_back(there);
    }
  }
}

void LinkGroups::find_onward(uint32_t from, uint32_t to, std::span<uint64_t> leaves) const {
  std::fill(leaves.begin(), leaves.end(), 0);
  const auto carried = row(carried_, from);
  for (size_t distance = 1; distance < rings_.size(); ++distance) {
    const auto ours = row(rings_[distance], from);
    const auto theirs = row(rings_[distance - 1], to);
    for (size_t word = 0; word < leaves.size(); ++word)
      leaves[word] |= ours[word] & theirs[word] & carried[word];
  }
}

std::vector<LinkGroup> LinkGroups::of(DeviceId device) const {
  const uint32_t here = numbers_[index(device)];
  if (here == kNotASwitch) return {};
  std::vector<LinkId> links;
  for (const PortId port : topology_.device(device).ports) {
    if (numbers_[index(topology_.owner(far_end(port)))] != kNotASwitch)
      links.push_back(link_from(port));
  }
  Sets served(links.size() * words_);  // by link
  Sets once(words_);
  Sets waiting(words_);  // the leaves that have a choice of links, and no group yet
  for (size_t at = 0; at < links.size(); ++at) {
    const auto own = row(served, at);
    find_onward(here, numbers_[index(topology_.to_device(links[at]))], own);
    for (size_t word = 0; word < own.size(); ++word) {
      waiting[word] |= once[word] & own[word];
      once[word] |= own[word];
    }
  }

  std::vector<LinkGroup> groups;
  for (size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
    if ((waiting[leaf / kLeavesPerWord] & bit_of_leaf(leaf)) == 0) continue;
    LinkGroup& group = groups.emplace_back();
    Sets alike = waiting;
    for (size_t at = 0; at < links.size(); ++at) {
      const auto own = row(served, at);
      const bool serves = (own[leaf / kLeavesPerWord] & bit_of_leaf(leaf)) != 0;
      if (serves) group.links.push_back(links[at]);
      const uint64_t flip = serves ? 0 : ~uint64_t{0};
      for (size_t word = 0; word < own.size(); ++word) alike[word] &= own[word] ^ flip;
    }
    for (size_t word = 0; word < alike.size(); ++word) {
      waiting[word] &= ~alike[word];
      for (uint64_t bits = alike[word]; bits != 0; bits &= bits - 1)
        group.destinations.push_back(leaves_[word * kLeavesPerWord + std::countr_zero(bits)]);
    }
  }
  return groups;
}

}  // namespace fabricscope::analyzer
