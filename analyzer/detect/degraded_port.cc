#include "analyzer/detect/degraded_port.h"

#include <algorithm>

#include "analyzer/detect/cable_signs.h"
#include "analyzer/detect/congestion.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

std::string advice_on(const Evidence& evidence, const Defect& defect) {
  const Topology& topology = evidence.topology();
  const std::string name = topology.port_name(defect.port);
  switch (defect.part) {
    case Defect::Part::kLink:
      return fmt::format(
          "Jobs across it run at its pace. Compare the speed set on {} and {}, then reseat the "
          "cable so that the link trains again, and "
          "replace it if it does not. If this speed is intended, state it in the topology.",
          name, topology.port_name(far_end(defect.port)));
    case Defect::Part::kSignal:
      return "It has little margin left, so mend it before it loses packets. " +
             cable_advice(evidence, link_into(defect.port));
    case Defect::Part::kBond:
      return fmt::format(
          "{} works, with less bandwidth and less to fall back on. Check the cable and the switch "
          "port of the member that is down.",
          name);
    case Defect::Part::kPcie:
      break;
  }
  return fmt::format(
      "Leave the cable alone. Keep new jobs off {}, and power it off and on; if {} comes back the "
      "same, reseat the card and its riser.",
      topology.device(topology.owner(defect.port)).name, name);
}

void add_defect_evidence(const Topology& topology, const Defect& defect, Finding& finding) {
  finding.add_evidence("defect",
                       fmt::format("{} {}.", topology.port_name(defect.port), defect.text));
}

Finding describe_defects(const Evidence& evidence, std::vector<Defect> defects) {
  const Topology& topology = evidence.topology();
  std::stable_sort(defects.begin(), defects.end(),
                   [](const Defect& a, const Defect& b) { return a.part < b.part; });
  const Defect& first = defects[0];
  Finding finding{.seen = {evidence.now(), evidence.now()}};
  const LinkId link = link_into(first.port);
  if (first.part == Defect::Part::kLink) {
    finding.seen.from = evidence.ports().find(first.port)->changed_at();
    finding.add_suspect(topology, Component::cable(link), 1);
  } else {
    finding.add_suspect(
        topology,
        first.part == Defect::Part::kSignal ? Component::link(link) : Component::nic(first.port),
        1);
  }
  finding.describe("degraded_port", "ticket", topology.port_name(first.port) + " " + first.text,
                   advice_on(evidence, first));
  for (const Defect& it : defects) {
    add_defect_evidence(topology, it, finding);
    finding.add_gauge(topology, it.port, it.metric);
  }
  if (first.part <= Defect::Part::kSignal) add_signal_evidence(evidence, link, finding);
  return finding;
}

// Each step asks for what the next must read to find its own.
void prefetch_ahead(const PortTable& table, std::span<const PortId> ports) {
  constexpr size_t kStep = 4;
  if (ports.size() <= 3 * kStep) return;
  prefetch(*table.find(ports[3 * kStep]));
  const PortHistory& nearer = *table.find(ports[2 * kStep]);
  prefetch(nearer.levels());
  prefetch(std::span(nearer.periods()));
  // The bit error ratio is of the last few.
  const std::span<const Period> periods = table.find(ports[kStep])->periods();
  for (const Period& it : periods.last(std::min(periods.size(), kStep)))
    prefetch(std::span(it.counts));
}

}  // namespace

void blame_a_bottleneck(const Evidence& evidence, LinkId link, Finding& finding) {
  const DefectOptions options;
  DefectFinder finder(evidence, options);
  std::vector<Defect> defects;
  for (const PortId port : {to_port(link), from_port(link)}) {
    if (const PortHistory* history = evidence.ports().find(port))
      finder.add_defects(port, history->best(), defects);
  }
  std::erase_if(defects, [&](const Defect& it) {
    return it.part == Defect::Part::kSignal ||
           (it.part == Defect::Part::kPcie && it.port != to_port(link));
  });
  if (defects.empty()) return;
  for (const Defect& it : defects) add_defect_evidence(evidence.topology(), it, finding);
  finding.description.set_advice(fmt::format("The likely cause is that {} {}. {}",
                                             evidence.topology().port_name(defects[0].port),
                                             defects[0].text, advice_on(evidence, defects[0])));
}

void DegradedPortDetector::recall(const Evidence& evidence, const Memory& memory) {
  CounterDetector::recall(evidence, memory);
  remembered_.clear();
  for (const stored::Tracked& it : memory.tracked) {
    for (const auto& [port_name, best] : it.bests()) {
      if (const auto port = evidence.topology().port_named(port_name)) remembered_[*port] = best;
    }
  }
}

stored::PortBest DegradedPortDetector::best_of(const Evidence& evidence, PortId port) const {
  stored::PortBest best = evidence.ports().find(port)->best();
  if (const auto known = remembered_.find(port); known != remembered_.end())
    merge_best(best, known->second);
  return best;
}

std::vector<Finding> DegradedPortDetector::find(const Evidence& evidence) {
  DefectFinder finder(evidence, options_);
  std::vector<Defect> defects;
  const std::span<const PortId> ports = evidence.ports().known();
  for (size_t at = 0; at < ports.size(); ++at) {
    prefetch_ahead(evidence.ports(), ports.subspan(at));
    const PortId port = ports[at];
    if (remembered_.contains(port)) {
      finder.add_defects(port, best_of(evidence, port), defects);
    } else {
      finder.add_defects(port, evidence.ports().find(port)->best(), defects);
    }
  }
  std::stable_sort(defects.begin(), defects.end(),
                   [](const Defect& a, const Defect& b) { return a.port < b.port; });
  std::map<Component, std::vector<Defect>> by_cable;
  for (Defect& it : defects)
    by_cable[Component::cable(link_from(it.port))].push_back(std::move(it));

  std::vector<Finding> findings;
  for (const auto& [cable, own] : by_cable) {
    Finding& finding = findings.emplace_back(describe_defects(evidence, own));
    for (const Defect& it : own)
      finding.bests[evidence.topology().port_name(it.port)] = best_of(evidence, it.port);
  }
  return findings;
}

// Congestion may be its symptom. All else is worse, and this is found again once that is over.
bool DegradedPortDetector::revise(const Evidence& /*evidence*/, const stored::Tracked& open,
                                  Finding& /*finding*/) const {
  return open.detector() == name() || symptom_kind(open.incident()) == "latency" ||
         (open.detector() == CongestionDetector::kName &&
          open.incident().base_severity() != "page");
}

std::optional<std::string> DegradedPortDetector::why_over(
    const Evidence& evidence, const Component& suspect, const stored::Tracked& /*tracked*/) const {
  for (const LinkId link : Component::cable(LinkId{suspect.id}).directions()) {
    const PortHistory* end = evidence.ports().find(from_port(link));
    if (end != nullptr &&
        (end->level(Metric::UP) == 0 || evidence.now() - end->changed_at() < kQuietFor))
      return std::nullopt;
  }
  return fmt::format("it has been up and within its limits for {}", format_duration(kQuietFor));
}

}  // namespace fabricscope::analyzer
