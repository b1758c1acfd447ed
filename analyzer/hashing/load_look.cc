#include "analyzer/hashing/load_look.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analyzer/counters/link_counters.h"
#include "analyzer/hashing/confinement.h"

namespace fabricscope::analyzer {
namespace {

constexpr Duration kLoadWindow = 2min;
// Below this share of its speed a link carries little but probes, and below this share of its
// group's busiest it carries no flow of a job.
constexpr double kIdleShare = 0.01;
// Ports are read at different moments, so this much of a group's bytes is as good as all.
constexpr double kBytesAccountedFor = 0.9;

struct GroupLoad {
  const ChoiceMap::Choice* choice = nullptr;
  double busiest_gbps = 0;
  uint32_t flows = 0;  // at least
  uint32_t used = 0;
  std::vector<uint32_t> idle;  // positions of links that are up
  std::vector<LinkId> feeds;   // that bring its flows
};

std::optional<double> recent_gbps(const Evidence& evidence, LinkId link) {
  if (evidence.ports().current(from_port(link)) == nullptr &&
      evidence.ports().current(to_port(link)) == nullptr)
    return std::nullopt;
  return LinkCounters(evidence, link).gbps({evidence.now() - kLoadWindow, evidence.now()});
}

// Returns false if a link that could bring the group traffic is not counted.
bool count_feeds(const Evidence& evidence, double total_gbps, GroupLoad& load) {
  const std::vector<LinkId>& links = load.choice->links;
  std::vector<std::pair<double, LinkId>> feeds;
  for (const PortId port : evidence.topology().device(load.choice->at).ports) {
    if (std::find(links.begin(), links.end(), link_from(port)) != links.end()) continue;
    const auto gbps = recent_gbps(evidence, link_into(port));
    if (!gbps) return false;
    if (*gbps > 0) feeds.emplace_back(*gbps, link_into(port));
  }
  std::sort(feeds.rbegin(), feeds.rend());
  double left = total_gbps * kBytesAccountedFor;
  for (const auto& [gbps, link] : feeds) {
    load.flows += left > 0 ? 1 : 0;
    left -= gbps;
    if (gbps >= kIdleShare * feeds.front().first) load.feeds.push_back(link);
  }
  load.flows = std::max(load.flows, load.used);
  return true;
}

// Nothing for a group that is idle, or not wholly counted.
std::optional<GroupLoad> load_of(const Evidence& evidence, const ChoiceMap::Choice& choice) {
  GroupLoad load{&choice};
  std::vector<double> rates;
  double total = 0;
  for (const LinkId link : choice.links) {
    const auto gbps = recent_gbps(evidence, link);
    if (!gbps) return std::nullopt;
    total += rates.emplace_back(*gbps);
    load.busiest_gbps = std::max(load.busiest_gbps, *gbps);
  }
  const auto speed = LinkCounters(evidence, choice.links.front()).speed_gbps();
  if (!speed || load.busiest_gbps < kIdleShare * *speed) return std::nullopt;
  const Interval window{evidence.now() - kLoadWindow, evidence.now()};
  for (uint32_t at = 0; at < rates.size(); ++at) {
    const LinkId link = choice.links[at];
    if (rates[at] >= kIdleShare * load.busiest_gbps) {
      ++load.used;
    } else if (!evidence.ports().down().contains(from_port(link)) &&
               !evidence.ports().down().contains(to_port(link)) &&
               !LinkCounters(evidence, link).was_interrupted(window)) {
      load.idle.push_back(at);
    }
  }
  return count_feeds(evidence, total, load) ? std::optional(std::move(load)) : std::nullopt;
}

// As for traces: a cable that is idle both ways may be drained, unless every switch has many.
void leave_out_drains(const Evidence& evidence, const PoolLookOptions& options,
                      std::vector<GroupLoad>& loads) {
  std::map<DeviceId, size_t> idle;
  size_t total = 0;
  for (const GroupLoad& it : loads) {
    const size_t counted = it.idle.size() >= it.used ? it.idle.size() : 0;
    idle[it.choice->at] += counted;
    total += it.choice->is_up ? counted : 0;
  }
  const bool throughout =
      idle.size() >= options.fewest_idle_switches && total >= options.fewest_idle_links &&
      std::all_of(idle.begin(), idle.end(), [](const auto& it) { return it.second > 0; });
  for (GroupLoad& it : loads) {
    if (throughout && it.choice->is_up) continue;
    std::erase_if(it.idle, [&](uint32_t at) {
      return recent_gbps(evidence, opposite(it.choice->links[at])) < kIdleShare * it.busiest_gbps;
    });
  }
}

bool has_infiniband(const Evidence& evidence) {
  const std::vector<PortId>& nics = evidence.topology().nics();
  return std::any_of(nics.begin(), nics.end(), [&](PortId nic) {
    const wire::Nic* registered = evidence.registered(nic);
    return registered != nullptr && registered->transport() == wire::TRANSPORT_INFINIBAND;
  });
}

void name_loaded(const Topology& topology, const ChoiceMap& map, const GroupLoad& load,
                 PoolLook& look) {
  const ChoiceMap::Choice& choice = *load.choice;
  look.alike[choice.at] = look.evidence;
  for (const uint32_t at : load.idle) look.unused.push_back(choice.links[at]);
  look.in_their_groups.insert(look.in_their_groups.end(), choice.links.begin(), choice.links.end());
  for (const LinkId feed : load.feeds) {
    const ChoiceMap::Choice* earlier = map.choice_of(feed);
    if (earlier != nullptr && earlier->stage() < choice.stage())
      look.alike[topology.from_device(feed)] = look.evidence;
  }
  if (look.example && look.example->legs >= load.flows) return;
  look.example = {{}, choice.at, load.flows, load.used, static_cast<uint32_t>(choice.links.size())};
}

}  // namespace

PoolLook look_at_load(const Evidence& evidence, const ChoiceMap& map, const ChoiceMap::Pool& pool,
                      const PoolLookOptions& options) {
  PoolLook look{.by_counters = true};
  std::vector<GroupLoad> loads;
  for (const ChoiceMap::Choice* choice : pool) {
    if (auto load = load_of(evidence, *choice)) loads.push_back(std::move(*load));
  }
  leave_out_drains(evidence, options, loads);
  std::vector<double> parts;
  std::vector<const GroupLoad*> confined;
  std::set<DeviceId> switches;
  std::set<std::vector<uint32_t>> patterns;
  for (const GroupLoad& it : loads) {
    const uint32_t live = it.used + static_cast<uint32_t>(it.idle.size());
    if (live < 2) continue;
    PoolLook::Legs& onward = look.onward[it.choice->at];
    (is_spread(it.flows, it.used, live) ? onward.spread : onward.narrow) += it.flows;
    if (parts.emplace_back(evidence_of_starvation(it.flows, it.used, live, options.weight_ratio)) <=
        0)
      continue;
    confined.push_back(&it);
    switches.insert(it.choice->at);
    patterns.insert(it.idle);
  }
  // One switch, or the same links of each, is what a drain or a policy gives.
  if (switches.size() < 2 || patterns.size() < 2) return look;
  const double strength = pooled_evidence(parts);
  if (strength < options.evidence_to_name || has_infiniband(evidence)) return look;
  look.evidence = strength;
  for (const GroupLoad* it : confined) name_loaded(evidence.topology(), map, *it, look);
  return look;
}

}  // namespace fabricscope::analyzer
