#include "analyzer/detect/hash_polarization_account.h"

#include <algorithm>
#include <cmath>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// No device or cable has such a name, so the incident merges with no other.
constexpr const char* kHashingSubject = "the fabric's hashing";
constexpr size_t kMostSwitchesAlike = 512;
constexpr size_t kMostAvoidedLinks = 8;

constexpr const char* kForAnyHash =
    "give each tier another hash function, other fields or other bits of the hash, or group sizes "
    "with no common factor";

std::string capacity_lost(const Topology& topology, const std::vector<LinkId>& unused,
                          const std::vector<LinkId>& all) {
  const auto gbps = [&](const std::vector<LinkId>& links) {
    double sum = 0;
    for (const LinkId it : links) sum += topology.speed_gbps(from_port(it)).value_or(NAN);
    return sum;
  };
  if (std::isnan(gbps(all))) {
    return fmt::format(
        "{} of their groups' links",
        format_percent(static_cast<double>(unused.size()) / static_cast<double>(all.size())));
  }
  return fmt::format("{} Gb/s, or {} of their groups' capacity",
                     format_count(static_cast<uint64_t>(gbps(unused))),
                     format_percent(gbps(unused) / gbps(all)));
}

std::vector<std::string> first_link_names(const Topology& topology,
                                          const std::vector<LinkId>& links) {
  std::vector<std::string> names(links.size());
  for (size_t at = 0; at < std::min(links.size(), kMostAvoidedLinks); ++at)
    names[at] = topology.link_name(links[at]);
  return names;
}

}  // namespace

Finding describe_polarization(const Topology& topology, const std::vector<const PoolLook*>& looks) {
  std::map<DeviceId, double> alike;
  std::vector<LinkId> unused;
  std::vector<LinkId> all;
  const PoolLook* clearest = looks.front();
  for (const PoolLook* look : looks) {
    for (const auto& [device, evidence] : look->alike)
      alike[device] = std::max(alike[device], evidence);
    unused.insert(unused.end(), look->unused.begin(), look->unused.end());
    all.insert(all.end(), look->in_their_groups.begin(), look->in_their_groups.end());
    if (look->evidence > clearest->evidence) clearest = look;
  }

  Finding finding;
  finding.subjects = {kHashingSubject};
  std::vector<std::string> names;
  for (const auto& [device, evidence] : alike) {
    names.push_back(topology.device(device).name);
    if (names.size() <= kMostSwitchesAlike)
      finding.add_suspect("switch", names.back(), 1 - std::exp(-evidence));
  }
  const std::string effect = unused.empty()
                                 ? "so a flow's choice of link at one limits it at the next"
                                 : "which leaves " + count_of(unused.size(), "link") + " unused";
  finding.describe(
      "hash_polarization", unused.empty() ? "info" : "ticket",
      fmt::format("{} hash alike, {}", list_of(names), effect),
      fmt::format("Compare the ECMP hash settings of these switches; traces do not show which "
                  "function they use. If it is not linear, as in Linux, give each tier its own "
                  "seed. A new seed does not cure a CRC or XOR hash: {}.",
                  kForAnyHash));

  const PoolLook::Example example = clearest->example.value_or(PoolLook::Example());
  // Traces may not tell parallel cables apart.
  const std::string way = fmt::format("one way from {} to {}",
                                      topology.device(topology.from_device(example.after)).name,
                                      topology.device(topology.to_device(example.after)).name);
  const int rarity = static_cast<int>(clearest->evidence / std::log(10));
  if (clearest->by_counters) {
    finding.add_evidence(
        "counters",
        fmt::format("{} or more left {} by {} of its {} equal-cost links. Fair hashes would give "
                    "counts like those of these switches less than once in 10^{} looks. No trace "
                    "confirms it, so see first that their routes have all these next hops.",
                    count_of(example.legs, "flow"), topology.device(example.at).name, example.used,
                    example.links, rarity));
  } else {
    finding.add_evidence(
        "traces",
        fmt::format("All {} that took {} went on from {} by {} of its {} equal-cost links. Fair "
                    "hashes would give traces like those of these switches less than once in 10^{} "
                    "looks.",
                    count_of(example.legs, "traced leg"), way, topology.device(example.at).name,
                    example.used, example.links, rarity));
  }
  if (unused.empty()) {
    finding.add_evidence(
        "capacity",
        fmt::format("No link is known to be unused, but traffic that takes {} cannot use {} of "
                    "those links.",
                    way, format_percent(1 - static_cast<double>(example.used) / example.links)));
  } else {
    finding.add_evidence(
        "unused_links",
        fmt::format("No {} takes {}.", clearest->by_counters ? "load" : "traced leg",
                    list_of(first_link_names(topology, unused), kMostAvoidedLinks - 1)));
    finding.add_evidence("capacity",
                         fmt::format("That loses {}.", capacity_lost(topology, unused, all)));
  }
  finding.covers = first_link_names(topology, unused.empty() ? clearest->avoided : unused);
  finding.covers.resize(std::min(finding.covers.size(), kMostAvoidedLinks));
  return finding;
}

void note_outlasted_reroute(Finding& finding) {
  finding.add_evidence(kOutlastedEvidence,
                       "Paths through these switches have changed since this was found, and they "
                       "still hash alike.");
  finding.description.set_advice(
      fmt::format("If each tier now has its own seed, the hash is linear, as a CRC is, and no seed "
                  "will cure it: {}. Otherwise try the seeds first.",
                  kForAnyHash));
}

}  // namespace fabricscope::analyzer
