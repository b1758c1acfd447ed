#include "analyzer/api/coverage.h"

#include <algorithm>

#include "analyzer/api/discovery.h"
#include "analyzer/localize/component.h"
#include "common/base/text.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

struct Crossed {
  uint32_t flows = 0;
  uint32_t possible_flows = 0;
  Tally certain;
  bool planned = false;
  uint64_t signature = 0;  // equal for links that the same legs are certain to cross
};

std::optional<std::string> why_idle(const Evidence& evidence, PortId nic) {
  const Topology& topology = evidence.topology();
  const std::string& host = topology.device(topology.owner(nic)).name;
  const AgentHistory* agent = evidence.agent_of(nic);
  if (agent == nullptr) return fmt::format("no agent has registered for {}", host);
  if (agent->stopped) return fmt::format("the agent on {} is stopped", host);
  if (!evidence.is_heard(*agent)) return fmt::format("the agent on {} is silent", host);
  const wire::Nic* registered = evidence.registered(nic);
  if (registered == nullptr) return fmt::format("the agent on {} has not opened it yet", host);
  if (!registered->problem().empty()) return printable(registered->problem());
  return std::nullopt;
}

std::string why_uncovered(const Evidence& evidence, LinkId link, const Crossed& crossing) {
  const Topology& topology = evidence.topology();
  bool of_host = false;
  for (const PortId end : {from_port(link), to_port(link)}) {
    if (!topology.is_nic(end)) continue;
    of_host = true;
    if (const auto reason = why_idle(evidence, end)) return *reason;
  }
  if (crossing.possible_flows > 0) {
    if (is_on_stand_in(topology, to_port(link)))
      return "it leads to switches that answer no trace, and is not the only way there";
    if (!topology.port(to_port(link)).address && topology.discovered())
      return fmt::format("no trace has been answered from {}", topology.port_name(to_port(link)));
    if (!topology.port(to_port(link)).address) {
      return fmt::format("the topology gives no address for {}, so no trace can name it",
                         topology.port_name(to_port(link)));
    }
    if (evidence.last_tick().sprayed()) return "packets are sprayed, so no flow keeps to it";
    return "the flows that may cross it have no complete trace";
  }
  if (crossing.planned) return "its flows have had no probe with a known fate";
  if (of_host) return "no NIC of another host can be reached with the same transport";
  if (joins_stand_in(topology, from_port(link))) return "no flow joins NICs on its two sides";
  return "no flow has been routed over it: it is down, unused, or not between two running agents";
}

// `tally(leg)` gives its recent probes.
template <class TallyOf>
Crossed look_at(const Evidence& evidence, LinkId link, TallyOf tally_of) {
  Crossed crossed;
  const auto add = [&](LegId leg, bool certain) {
    if (evidence.flows().flow(leg).retired()) return;
    crossed.planned = true;
    const Tally tally = tally_of(leg);
    if (tally.sent == 0) return;
    ++(certain ? crossed.flows : crossed.possible_flows);
    if (!certain) return;
    crossed.certain += tally;
    const uint64_t mark = (index(leg) + 1) * 0x9e3779b97f4a7c15;
    crossed.signature += (mark ^ mark >> 29) * 0xbf58476d1ce4e5b9;
  };
  for (const LegId leg : evidence.legs().on(link)) add(leg, true);
  if (crossed.flows > 0) return crossed;
  for (const Crossing& it : Component::link(link).crossings(evidence.legs())) {
    add(it.leg, false);
    if (crossed.possible_flows > 0) break;
  }
  return crossed;
}

api::LinkCoverage describe_crossed(const Evidence& evidence, LinkId link, const Crossed& crossed) {
  api::LinkCoverage entry;
  entry.set_name(evidence.topology().link_name(link));
  entry.set_flows(crossed.flows);
  entry.set_probes(crossed.certain.whole_sent());
  entry.set_lost(crossed.certain.whole_lost());
  entry.set_state("covered");
  if (crossed.flows == 0 && !evidence.loops().is_probed(from_port(link))) {
    entry.set_state(crossed.possible_flows > 0 ? "possible" : "uncovered");
    entry.set_reason(why_uncovered(evidence, link, crossed));
  }
  return entry;
}

}  // namespace

api::LinkCoverage describe_link(const Evidence& evidence, LinkId link) {
  const auto tally_of = [&](LegId leg) {
    return evidence.flows().tally(leg, evidence.view_window());
  };
  return describe_crossed(evidence, link, look_at(evidence, link, tally_of));
}

CoverageSurvey::CoverageSurvey(const Evidence& evidence, uint32_t most_listed)
    : edition_(Edition::of(evidence)), most_listed_(most_listed) {
  coverage_.set_links(evidence.topology().link_count());
  coverage_.set_window_seconds(static_cast<uint32_t>(Evidence::kViewWindow / 1s));
  first_links_.reserve(coverage_.links());
}

size_t CoverageSurvey::look_at_link(const Evidence& evidence, LinkId link) {
  // Any other has the gaps near it searched.
  constexpr size_t kWorkOfALinkNotCovered = 50;
  const Crossed crossed = look_at(evidence, link, [&](LegId leg) {
    return index(leg) < tallies_.size() ? tallies_[index(leg)] : Tally();
  });
  const bool is_covered = crossed.flows > 0 || evidence.loops().is_probed(from_port(link));
  if ((coverage_.links() <= most_listed_ || !is_covered) &&
      static_cast<uint32_t>(coverage_.details_size()) < most_listed_)
    *coverage_.add_details() = describe_crossed(evidence, link, crossed);
  if (!is_covered) return kWorkOfALinkNotCovered;
  coverage_.set_links_covered(coverage_.links_covered() + 1);
  if (crossed.flows == 0) return 1;
  const auto [first, is_new] = first_links_.try_emplace(crossed.signature, link);
  if (is_new || ++twins_listed_ > most_listed_) return 1;
  api::LinkGroup& group = twins_[first->second];
  if (group.links().empty()) group.add_links(evidence.topology().link_name(first->second));
  group.add_links(evidence.topology().link_name(link));
  return 1;
}

void CoverageSurvey::advance(const Evidence& evidence, size_t work) {
  const FlowTable& flows = evidence.flows();
  size_t done = 0;
  for (; done < work && next_device_ < evidence.topology().devices().size(); ++next_device_) {
    flows.each_flow_of(DeviceId{next_device_}, [&](FlowSlot slot, const auto& /*current*/) {
      for (const Direction direction : kDirections) {
        const LegId leg = leg_of(slot, direction);
        if (index(leg) >= tallies_.size()) tallies_.resize(index(leg) + 1);
        tallies_[index(leg)] = flows.tally(leg, evidence.view_window());
      }
      ++done;
    });
  }
  for (; done < work && !has_seen_all(); ++next_link_)
    done += look_at_link(evidence, LinkId{next_link_});
}

api::Coverage CoverageSurvey::conclude(const Evidence& evidence) const {
  api::Coverage coverage = coverage_;
  for (const auto& [first, group] : twins_) *coverage.add_indistinguishable() = group;
  if (coverage.links() > most_listed_) {
    coverage.add_notes(
        fmt::format("Of so many links, only those that are not covered are listed, and {} at most. "
                    "`fabricscope path` and `fabricscope history` show any other.",
                    format_count(most_listed_)));
  }
  for (std::string& note : notes_on_topology(evidence)) coverage.add_notes(std::move(note));
  return coverage;
}

api::Coverage describe_coverage(const Evidence& evidence) {
  CoverageSurvey survey(evidence);
  survey.advance(evidence, SIZE_MAX);
  return survey.conclude(evidence);
}

}  // namespace fabricscope::analyzer
