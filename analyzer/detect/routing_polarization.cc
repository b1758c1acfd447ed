#include "analyzer/detect/routing_polarization.h"

#include <algorithm>

#include "analyzer/counters/link_counters.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

struct OverloadedLeaf {
  circuits::ForcedLoad forced;
  std::vector<LinkId> links;      // up to those spines
  std::optional<double> counted;  // the greatest load on those, either way
};

OverloadedLeaf look_at_leaf(const Evidence& evidence, const circuits::Pods& pods,
                            circuits::ForcedLoad forced, Duration counted_over) {
  const Topology& topology = evidence.topology();
  OverloadedLeaf leaf{std::move(forced)};
  std::set<DeviceId> spines;
  for (const uint32_t it : leaf.forced.spines)
    spines.insert(pods.spine(pods.shape().pod_of(leaf.forced.leaf), it));
  for (const PortId port : topology.device(pods.leaf(leaf.forced.leaf)).ports) {
    if (!spines.contains(topology.owner(far_end(port)))) continue;
    leaf.links.push_back(link_from(port));
    for (const LinkId link : {link_from(port), link_into(port)}) {
      leaf.counted = std::max(
          leaf.counted,
          LinkCounters(evidence, link).load({evidence.now() - counted_over, evidence.now()}));
    }
  }
  return leaf;
}

void add_overload_evidence(const Topology& topology, const circuits::Pods& pods,
                           const OverloadedLeaf& leaf, Finding& finding) {
  const circuits::ForcedLoad& forced = leaf.forced;
  std::vector<std::string> spines;
  spines.reserve(forced.spines.size());
  for (const uint32_t it : forced.spines)
    spines.push_back(topology.device(pods.spine(pods.shape().pod_of(forced.leaf), it)).name);
  std::vector<std::string> others;
  others.reserve(forced.pods.size());
  for (const uint32_t it : forced.pods) others.push_back(std::to_string(it));
  finding.add_evidence(
      "circuits",
      fmt::format(
          "For its traffic with pod{} {}, {} depends on the circuits of {}. That puts {:.2g} "
          "links' worth on its {} to {}, where even circuits would put {:.2g}. {}",
          others.size() == 1 ? "" : "s", list_of(others),
          topology.device(pods.leaf(forced.leaf)).name, list_of(spines), forced.load,
          count_of(pods.shape().links, "link"), spines.size() == 1 ? "it" : "one of those",
          forced.even_load,
          leaf.counted ? fmt::format("The busiest is counted at {} of its speed.",
                                     format_percent(std::min(*leaf.counted, 1.0)))
                       : "No counter shows how much the jobs really send."));
}

// The worst leaf is first.
Finding describe_polarized_pod(const Topology& topology, const circuits::Pods& pods,
                               const std::vector<OverloadedLeaf>& leaves, const JobDemand& demand) {
  constexpr size_t kMostLeavesTold = 4;
  const OverloadedLeaf& worst = leaves.front();
  const uint32_t pod = pods.shape().pod_of(worst.forced.leaf);
  Finding finding;
  finding.add_suspect(topology, Component::cable(worst.links.front()), 1);
  finding.subjects = {"the circuits of " + topology.device(pods.spine(pod, 0)).name + "'s pod"};
  finding.describe(
      "routing_polarization", "ticket",
      fmt::format("Optical circuits overload the uplinks of {} in pod {}, by {:.0f}% on {}",
                  leaves.size() == 1 ? "1 leaf" : format_count(leaves.size()) + " leaves", pod,
                  100 * (worst.forced.load / pods.shape().links - 1),
                  topology.device(pods.leaf(worst.forced.leaf)).name),
      "Leave the cables, the hashes and the source ports alone. `fabricscope plan circuits --jobs` "
      "gives circuits that spread this traffic over all spines.");
  std::set<std::string> jobs;
  for (size_t at = 0; at < leaves.size(); ++at) {
    for (const LinkId link : leaves[at].links) finding.covers.push_back(topology.cable_name(link));
    const std::set<std::string>& own = demand.jobs.at(leaves[at].forced.leaf);
    jobs.insert(own.begin(), own.end());
    if (at < kMostLeavesTold) add_overload_evidence(topology, pods, leaves[at], finding);
  }
  finding.description.mutable_affected_jobs()->Assign(jobs.begin(), jobs.end());
  finding.add_evidence(
      "kinds",
      "It is neither hash polarization nor a collision: that load is the least that "
      "any hash or any source ports could give. Each NIC is taken to send at its "
      "full rate.");
  return finding;
}

bool is_a_queue(std::string_view kind) {
  return kind == "congestion" || kind == "latency" || kind == "flow_collision";
}

}  // namespace

void RoutingPolarizationDetector::look(const Evidence& evidence, const circuits::Pods& pods) {
  flows_.update(evidence);
  const JobDemand demand = demand_of_jobs(evidence, pods, flows_);
  std::map<uint32_t, std::vector<OverloadedLeaf>> by_pod;
  for (circuits::ForcedLoad& it : forced_loads(pods.shape(), demand.traffic, pods.wiring())) {
    if (it.load < options_.least_overload * std::max<double>(pods.shape().links, it.even_load))
      continue;
    OverloadedLeaf leaf = look_at_leaf(evidence, pods, std::move(it), options_.counted_over);
    if (leaf.counted.value_or(1) >= options_.least_counted_load)
      by_pod[pods.shape().pod_of(leaf.forced.leaf)].push_back(std::move(leaf));
  }
  findings_.clear();
  for (auto& [pod, leaves] : by_pod) {
    std::ranges::stable_sort(leaves, std::greater(),
                             [](const OverloadedLeaf& it) { return it.forced.load; });
    findings_.push_back(describe_polarized_pod(evidence.topology(), pods, leaves, demand));
  }
}

std::vector<Finding> RoutingPolarizationDetector::detect(const Evidence& evidence) {
  const Time now = evidence.now();
  if (std::exchange(generation_, evidence.generation()) != evidence.generation()) {
    const auto pods = circuits::Pods::of(evidence.topology());
    pods_ = pods ? std::optional(*pods) : std::nullopt;
    findings_.clear();
    looked_in_ = -1;
  }
  const int64_t period = now.time_since_epoch() / options_.look_every;
  if (pods_ && std::exchange(looked_in_, period) != period) look(evidence, *pods_);
  for (Finding& it : findings_) {
    it.seen = {now - options_.confirm_for, now};
    it.confirm_for = options_.confirm_for;
  }
  return findings_;
}

bool RoutingPolarizationDetector::accounts_for(Time /*since*/, const Symptom& symptom) const {
  return is_a_queue(symptom.kind);
}

bool RoutingPolarizationDetector::continues(const Evidence& /*evidence*/,
                                            const stored::Tracked& open, const Finding& finding,
                                            bool /*confirmed*/) const {
  return open.subjects(0) == finding.subjects[0];
}

std::optional<std::string> RoutingPolarizationDetector::recovered(const Evidence& evidence,
                                                                  stored::Tracked& tracked) const {
  if (!pods_) return "the topology no longer has pods that circuits join";
  // After a change of topology the jobs' connections take a while to be known again.
  if (evidence.now() - from_timestamp(tracked.incident().last_seen_at()) < options_.confirm_for)
    return std::nullopt;
  return "the circuits now suit what the running jobs send";
}

}  // namespace fabricscope::analyzer
