#include "analyzer/counters/retry_map.h"

#include <algorithm>
#include <bitset>

namespace fabricscope::analyzer {
namespace {

// A link carries only a few of a job's flows at once, and the work grows with the square of this.
constexpr size_t kMostWitnesses = 16;
constexpr double kRivalShare = 0.9;

using WitnessSet = std::bitset<kMostWitnesses>;

struct LinkReach {
  WitnessSet senders;
  WitnessSet receivers;
  double weight = 0;     // over all pairs, their events times the share of their ways that cross it
  double explained = 0;  // events that both sides tell of
};

double events_of(const std::vector<RetryWitness>& witnesses, WitnessSet chosen) {
  double events = 0;
  for (size_t at = 0; at < std::min(witnesses.size(), kMostWitnesses); ++at)
    events += chosen[at] ? witnesses[at].events.total : 0;
  return events;
}

std::vector<RetryWitness> take_chosen(std::vector<RetryWitness>& witnesses, WitnessSet chosen) {
  std::vector<RetryWitness> taken;
  std::vector<RetryWitness> left;
  for (size_t at = 0; at < witnesses.size(); ++at)
    (at < kMostWitnesses && chosen[at] ? taken : left).push_back(witnesses[at]);
  witnesses = std::move(left);
  return taken;
}

std::map<LinkId, LinkReach> reach_of_links(const Routes& routes,
                                           const std::vector<RetryWitness>& senders,
                                           const std::vector<RetryWitness>& receivers) {
  const Topology& topology = routes.topology();
  std::map<LinkId, LinkReach> links;
  for (size_t from = 0; from < std::min(senders.size(), kMostWitnesses); ++from) {
    for (size_t to = 0; to < std::min(receivers.size(), kMostWitnesses); ++to) {
      if (topology.owner(senders[from].nic) == topology.owner(receivers[to].nic)) continue;
      for (const LinkShare& it : routes.paths(senders[from].nic, receivers[to].nic).links) {
        LinkReach& reach = links[it.link];
        reach.senders.set(from);
        reach.receivers.set(to);
        reach.weight += senders[from].events.total * receivers[to].events.total * it.share;
      }
    }
  }
  return links;
}

}  // namespace

double RetryGroup::sender_events() const {
  double events = 0;
  for (const RetryWitness& it : senders) events += it.events.total;
  return events;
}

Interval RetryGroup::seen() const {
  Interval all = senders[0].events.seen;
  for (const RetryWitness& it : senders) all = all.joined(it.events.seen);
  return all;
}

std::optional<RetryGroup> take_retry_group(const Routes& routes, std::vector<RetryWitness>& senders,
                                           std::vector<RetryWitness>& receivers) {
  for (auto* list : {&senders, &receivers}) {
    std::stable_sort(list->begin(), list->end(),
                     [](const auto& a, const auto& b) { return a.events.total > b.events.total; });
  }
  std::map<LinkId, LinkReach> links = reach_of_links(routes, senders, receivers);
  const double all_sent = events_of(senders, WitnessSet().set());
  const double all_received = events_of(receivers, WitnessSet().set());
  const LinkReach* best = nullptr;
  for (auto& [link, reach] : links) {
    // As shares, since the two sides count one loss differently.
    reach.explained = std::min(events_of(senders, reach.senders) / all_sent,
                               events_of(receivers, reach.receivers) / all_received);
    if (best == nullptr || reach.explained > best->explained) best = &reach;
  }
  if (best == nullptr) return std::nullopt;

  RetryGroup group;
  double weight = 0;
  for (const auto& [link, reach] : links) {
    const double shared =
        std::min(events_of(senders, reach.senders & best->senders) / all_sent,
                 events_of(receivers, reach.receivers & best->receivers) / all_received);
    if (shared < kRivalShare * best->explained) continue;
    group.links.emplace_back(link, reach.weight);
    weight += reach.weight;
  }
  for (auto& [link, chance] : group.links) chance /= weight;
  std::stable_sort(group.links.begin(), group.links.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  group.senders = take_chosen(senders, best->senders);
  group.receivers = take_chosen(receivers, best->receivers);
  return group;
}

}  // namespace fabricscope::analyzer
