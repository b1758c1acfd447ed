#include "analyzer/detect/latency.h"

#include <algorithm>
#include <cmath>

#include "analyzer/detect/pfc_storm.h"
#include "analyzer/live_jobs/job_book.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kFewestSlowFlows = 3;
constexpr size_t kMostLatencyFaults = 64;
// Candidates come from the paths of this many slow flows, and this many are judged.
constexpr size_t kSlowFlowsSampled = 512;
constexpr size_t kMostJudged = 96;
constexpr size_t kHostsSampled = 128;

float median_of(std::vector<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

bool is_timed_at_the_wire(const Evidence& evidence, const ProbedFlow& flow) {
  return std::all_of(flow.senders.begin(), flow.senders.end(), [&](PortId nic) {
    return evidence.nic(nic).timestamps > wire::NicReport::TIMESTAMPS_USER;
  });
}

// A round trip takes both legs, so a flow crosses what either does.
std::map<FlowSlot, double> flows_across(const Evidence& evidence, const Component& component) {
  std::map<FlowSlot, double> shares;
  for (const Crossing& it : component.crossings(evidence.legs())) {
    double& share = shares[slot_of(it.leg)];
    share += (1 - share) * it.share;
  }
  return shares;
}

// How far the round trips across it lie above those of other flows of their length. Unlike a flow's
// own baseline, that holds for flows that began after the fault.
std::optional<double> level_us(const Evidence& evidence, const Component& component,
                               bool slow_ones_only) {
  const FlowTable& flows = evidence.flows();
  const auto length = [&](FlowSlot slot) {
    return flows.legs().path(leg_of(slot, Direction::kForward)).length();
  };
  const std::map<FlowSlot, double> across = flows_across(evidence, component);
  std::map<uint32_t, std::vector<float>> others;
  const std::vector<PortId>& nics = evidence.topology().nics();
  for (size_t at = 0; at < nics.size(); at += nics.size() / kHostsSampled + 1) {
    flows.each_flow_of(evidence.topology().owner(nics[at]),
                       [&](FlowSlot slot, const HostProbes::Current& it) {
                         if (it.round_trip.learned() && !across.contains(slot))
                           others[length(slot)].push_back(it.round_trip.baseline_ns());
                       });
  }
  std::map<uint32_t, float> typical;
  for (auto& [links, baselines] : others) typical[links] = median_of(std::move(baselines));
  std::vector<float> levels;
  double surest = 0;
  for (const auto& [slot, share] : across) surest = std::max(surest, share);
  for (const auto& [slot, share] : across) {
    const HostProbes::Current* current = flows.current(slot);
    if (share < surest / 2 || current == nullptr || current->round_trip.latest_ns() == 0 ||
        current->delivered_at < evidence.now() - kSilentAfter) {
      continue;
    }
    if (slow_ones_only && !current->round_trip.slow()) continue;
    levels.push_back(static_cast<float>(current->round_trip.latest_ns()) - typical[length(slot)]);
  }
  if (levels.size() < kFewestSlowFlows) return std::nullopt;
  return median_of(std::move(levels)) / 1000;
}

class SlowFlows {
 public:
  struct Explanation {
    Finding finding;
    std::vector<FlowSlot> flows;
    bool between_the_jobs_hosts = false;  // one of them at least
  };

  SlowFlows(const Evidence& evidence, const LatencyOptions& options, const ComponentSet& stormy)
      : evidence_(evidence), flows_(evidence.flows()), options_(options), stormy_(stormy) {}

  void add_lasting() {
    for (uint32_t device = 0; device < evidence_.topology().devices().size(); ++device) {
      if (flows_.longest_slow(DeviceId{device}) < options_.slow_for) continue;
      add_from(DeviceId{device}, [&](const HostProbes::Current& it) {
        return it.round_trip.slow_for() >= options_.slow_for;
      });
    }
  }

  // Those from the job's slow hosts that have been slow since its transfers were, however briefly.
  void add_beside(const LiveJob& job) {
    job_ = &job;
    for (const std::string& name : job.slow_hosts) {
      if (const auto host = evidence_.topology().find_host(name)) job_hosts_.insert(*host);
    }
    for (const DeviceId host : job_hosts_) {
      add_from(host, [&](const HostProbes::Current& it) {
        return it.round_trip.slow() && it.delivered_at >= job.slow_since;
      });
    }
  }

  void leave_out(const std::set<FlowSlot>& explained) {
    std::erase_if(slow_, [&](const auto& it) { return explained.contains(it.first); });
  }

  // The best explanation of the slow flows that are left, which it then takes away.
  std::optional<Explanation> explain_some() {
    if (slow_.size() < kFewestSlowFlows) return std::nullopt;
    std::vector<Judged> ranked;
    for (const Component& component : candidates()) ranked.push_back(judge(component));
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](const Judged& a, const Judged& b) { return a.score > b.score; });
    const double bar = options_.margin + std::log(evidence_.topology().link_count());
    if (ranked.empty() || ranked[0].score < bar || ranked[0].slow.size() < kFewestSlowFlows)
      return std::nullopt;

    const Judged& best = ranked[0];
    std::vector<Candidate> rivals;
    double total = 0;
    for (const Judged& it : ranked) {
      const auto shared = std::count_if(it.slow.begin(), it.slow.end(), [&](FlowSlot slot) {
        return std::binary_search(best.slow.begin(), best.slow.end(), slot);
      });
      if (2 * shared < std::ssize(best.slow)) continue;
      rivals.push_back({.component = it.component, .confidence = std::exp(it.score - best.score)});
      total += rivals.back().confidence;
    }
    for (Candidate& it : rivals) it.confidence /= total;
    Explanation explanation{describe(best, rivals), best.slow, is_between_the_jobs_hosts(best)};
    for (const FlowSlot slot : best.slow) slow_.erase(slot);
    return explanation;
  }

 private:
  struct Judged {
    Component component;
    double score = 0;
    std::vector<FlowSlot> slow;  // in order
    size_t normal = 0;           // of the flows that are certain to cross it
  };

  template <class IsSlow>
  void add_from(DeviceId host, IsSlow is_slow) {
    flows_.each_flow_of(host, [&](FlowSlot slot, const HostProbes::Current& it) {
      if (is_slow(it) && it.delivered_at >= evidence_.now() - kSilentAfter &&
          is_timed_at_the_wire(evidence_, flows_.flow(slot)) && !is_in_a_storm(slot)) {
        slow_.emplace(slot, it.round_trip);
      }
    });
  }

  bool is_in_a_storm(FlowSlot slot) const {
    return std::any_of(kDirections.begin(), kDirections.end(), [&](Direction direction) {
      return stormy_.greatest_share(evidence_.routes(),
                                    flows_.legs().path(leg_of(slot, direction))) > 0;
    });
  }

  bool is_between_the_jobs_hosts(const Judged& judged) const {
    return std::any_of(judged.slow.begin(), judged.slow.end(), [&](FlowSlot slot) {
      return job_hosts_.contains(evidence_.topology().owner(flows_.flow(slot).dst()));
    });
  }

  void add_components(const Path& path, std::set<Component>& crossed) const {
    const Topology& topology = evidence_.topology();
    // A long gap says next to nothing, and costs thousands of links to spell out.
    if (!path.exact() && path.length() > 4) return;
    for (const LinkShare& it : evidence_.routes().expand(path).links) {
      // Every flow of a NIC crosses its cable both ways.
      const bool of_host = topology.is_nic(from_port(it.link)) || topology.is_nic(to_port(it.link));
      for (const Component& component : components_with(topology, it.link)) {
        const bool one_way = component.kind > Component::Kind::kHost ||
                             (of_host && component.kind == Component::Kind::kLink);
        if (!one_way) crossed.insert(component);
      }
    }
  }

  std::vector<Component> candidates() const {
    std::map<Component, size_t> counts;
    size_t at = 0;
    for (const auto& entry : slow_) {
      if (at++ % (slow_.size() / kSlowFlowsSampled + 1) != 0) continue;
      std::set<Component> crossed;
      for (const Direction direction : kDirections)
        add_components(flows_.legs().path(leg_of(entry.first, direction)), crossed);
      for (const Component& component : crossed) ++counts[component];
    }
    std::vector<std::pair<size_t, Component>> ranked;
    for (const auto& [component, count] : counts) {
      if (count >= kFewestSlowFlows) ranked.emplace_back(count, component);
    }
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });
    std::vector<Component> chosen;
    for (const auto& [count, component] : ranked) {
      if (chosen.size() < kMostJudged) chosen.push_back(component);
    }
    return chosen;
  }

  // Flows that are too new, slow for too short a time, already explained, or last reported before
  // any was slow say nothing.
  Judged judge(const Component& component) const {
    const std::map<FlowSlot, double> across = flows_across(evidence_, component);
    Judged judged{component, options_.priors.log_prior(component)};
    Time first_slow = evidence_.now();
    for (const auto& [slot, share] : across) {
      const auto slow = slow_.find(slot);
      if (slow == slow_.end()) continue;
      judged.slow.push_back(slot);
      first_slow = std::min(first_slow, slow->second.slow_since());
    }
    const double elsewhere =
        std::clamp(static_cast<double>(slow_.size() - judged.slow.size()) /
                       std::max(1.0, static_cast<double>(flows_.legs().count()) / 2 -
                                         static_cast<double>(across.size())),
                   options_.least_slow_elsewhere, options_.slow_if_crossing);
    for (const auto& [slot, share] : across) {
      const double chance = share * options_.slow_if_crossing + (1 - share) * elsewhere;
      if (slow_.contains(slot)) {
        judged.score += std::log(chance / elsewhere);
        continue;
      }
      const HostProbes::Current* current = flows_.current(slot);
      if (current == nullptr || !current->round_trip.learned() || current->round_trip.slow() ||
          current->delivered_at < first_slow) {
        continue;
      }
      judged.score += std::log((1 - chance) / (1 - elsewhere));
      judged.normal += share == 1 ? 1 : 0;
    }
    return judged;
  }

  Finding describe(const Judged& best, std::span<const Candidate> rivals) const {
    Finding finding{.seen = {evidence_.now(), evidence_.now()}};
    std::vector<float> baselines;
    std::vector<float> rises;
    for (const FlowSlot slot : best.slow) {
      const RoundTrip& it = slow_.at(slot);
      finding.seen.from = std::min(finding.seen.from, it.slow_since());
      baselines.push_back(it.baseline_ns() / 1000);
      rises.push_back(static_cast<float>(it.latest_ns()) / 1000 - baselines.back());
    }
    const double added = std::round(10.0 * median_of(rises)) / 10;
    const bool clear = add_suspects(evidence_.topology(), rivals, options_.suspects, finding);
    finding.describe(
        "latency", "ticket",
        fmt::format("{:.0f} us of added latency {}", added, where(finding, clear)),
        "Read the queue depth, ECN marks and pause frames there. If the queue is full, traffic is "
        "unevenly spread or a receiver is slow; if not, look for a port that has dropped to a "
        "lower speed.");
    finding.description.set_added_latency_us(added);
    finding.latency_level_us = level_us(evidence_, best.component, true).value_or(added);
    finding.add_evidence(
        "latency", fmt::format("Across it: {} of {} are slow. Their round trip has risen by {:.1f} "
                               "us from a baseline of "
                               "{:.1f} us (medians).",
                               best.slow.size(), count_of(best.slow.size() + best.normal, "flow"),
                               added, median_of(baselines)));
    if (job_ != nullptr) {
      // Its steps date the queue more finely than reports of probes do.
      finding.seen.from =
          std::max(std::min(finding.seen.from, job_->slow_since), finding.seen.from - kSilentAfter);
      finding.add_evidence(
          "job",
          fmt::format("The transfers of job {} are slow, between hosts whose probes cross it.",
                      printable(job_->id())));
    }
    finding.add_evidence("background",
                         fmt::format("Everywhere else: {} slow and not explained.",
                                     count_of(slow_.size() - best.slow.size(), "flow")));
    return finding;
  }

  const Evidence& evidence_;
  const FlowTable& flows_;
  const LatencyOptions& options_;
  const ComponentSet& stormy_;
  const LiveJob* job_ = nullptr;
  std::set<DeviceId> job_hosts_;
  std::map<FlowSlot, RoundTrip> slow_;
};

}  // namespace

void LatencyDetector::recall(const Evidence& evidence, const Memory& memory) {
  open_ = memory.open_subjects(name());
  stormy_ = {};
  for (const stored::Tracked& it : memory.tracked) {
    for (const Component& place : places_in_storm(evidence.topology(), it)) stormy_.add(place);
  }
}

std::vector<Finding> LatencyDetector::detect(const Evidence& evidence) {
  std::vector<Finding> findings;
  std::set<FlowSlot> explained;
  SlowFlows lasting(evidence, options_, stormy_);
  lasting.add_lasting();
  while (findings.size() < kMostLatencyFaults) {
    auto it = lasting.explain_some();
    if (!it) break;
    explained.insert(it->flows.begin(), it->flows.end());
    findings.push_back(std::move(it->finding));
  }
  for (const auto& [id, job] : evidence.jobs().jobs()) {
    const bool just_slowed = evidence.now() - job.slow_since <= options_.job_bears_out_for;
    if (job.slow_hosts.empty() || job.has_ended() || (!just_slowed && open_.empty())) continue;
    SlowFlows beside(evidence, options_, stormy_);
    beside.add_beside(job);
    beside.leave_out(explained);
    for (size_t tried = findings.size(); tried < kMostLatencyFaults; ++tried) {
      auto it = beside.explain_some();
      if (!it) break;
      if (it->between_the_jobs_hosts && (just_slowed || open_.contains(it->finding.subjects[0])))
        findings.push_back(std::move(it->finding));
    }
  }
  return findings;
}

// A link that also loses packets, or has been down, is already an incident of a worse kind.
bool LatencyDetector::revise(const Evidence& /*evidence*/, const stored::Tracked& open,
                             Finding& finding) const {
  finding.seen.from = std::min(finding.seen.from, from_timestamp(open.incident().opened_at()));
  return open.detector() == name();
}

std::optional<std::string> LatencyDetector::recovered(const Evidence& evidence,
                                                      stored::Tracked& tracked) const {
  const auto suspect = first_suspect(evidence.topology(), tracked.incident());
  if (!suspect) return "its suspect is no longer in the topology";
  const Duration unseen = evidence.now() - from_timestamp(tracked.incident().last_seen_at());
  if (unseen < options_.quiet_for) return std::nullopt;
  const auto level = level_us(evidence, *suspect, false);
  const double fallen = level ? tracked.latency_level_us() - *level : 0;
  if (fallen > tracked.incident().added_latency_us() / 2) {
    return fmt::format("round trips across it have fallen by {:.0f} us", fallen);
  }
  if (unseen < options_.new_normal_after) return std::nullopt;
  return "it has stayed as slow for a day, which is now taken as its baseline";
}

}  // namespace fabricscope::analyzer
