#include "analyzer/detect/miscabling_account.h"

#include <algorithm>

#include <fmt/format.h>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// A sheet that is one row out makes a single chain of all its cables.
constexpr size_t kMostCablesNamed = 64;
constexpr size_t kMostCablesTold = 8;
// Judgement. Traces show a cable only through the addresses that the topology gives its ports.
constexpr double kTracedCableConfidence = 0.9;
constexpr double kUnseenCableConfidence = 0.5;

template <class T>
std::span<const T> first_few(const std::vector<T>& items, size_t most) {
  return std::span(items).first(std::min(items.size(), most));
}

const char* name_of_witness(Witness witness) {
  switch (witness) {
    case Witness::kLldp:
      return "LLDP shows";
    case Witness::kInfiniband:
      return "InfiniBand discovery shows";
    case Witness::kTraces:
      return "Traces show";
    case Witness::kFile:
      break;
  }
  return "The topology now has";
}

// "leaf-0:swp1 (rack R12, position U40, cable C-0001)"
std::string signposted(const Topology& topology, const Port& port, std::string_view label = "") {
  const Location& location = topology.device(port.device).location;
  std::vector<std::string> signs;
  if (!location.rack.empty()) signs.push_back("rack " + location.rack);
  if (!location.position.empty()) signs.push_back("position " + location.position);
  if (!label.empty()) signs.push_back(fmt::format("cable {}", label));
  const std::string name = planned_name(topology, port);
  return signs.empty() ? name : fmt::format("{} ({})", name, fmt::join(signs, ", "));
}

std::string how_to_replug(const Topology& topology, const Recabling& recabling) {
  const std::vector<Recabling::Plug>& plugs = recabling.plugs;
  if (recabling.is_swap()) {
    return fmt::format("Exchange the plugs in {} and {}.",
                       signposted(topology, *plugs[0].proper, plugs[1].cable->label),
                       signposted(topology, *plugs[1].proper, plugs[0].cable->label));
  }
  std::vector<std::string> moves;
  for (const Recabling::Plug& it : first_few(plugs, kMostCablesTold)) {
    if (!it.found_in) continue;
    moves.push_back(fmt::format("the plug in {} to {}",
                                signposted(topology, topology.port(*it.found_in), it.cable->label),
                                signposted(topology, *it.proper)));
  }
  return fmt::format("Move {}{}.", fmt::join(moves, "; "),
                     plugs.size() > kMostCablesTold
                         ? "; and so on, as `fabricscope topology show --json` lists"
                         : "");
}

void add_recabled_suspects(const Topology& topology, const Recabling& recabling, Finding& finding) {
  const auto add = [&](const std::string& name, double confidence, const std::string& label) {
    finding.add_suspect("link", name, confidence);
    if (!label.empty()) finding.description.mutable_suspects()->rbegin()->set_label(label);
  };
  const auto plugs = first_few(recabling.plugs, kMostCablesNamed);
  for (const PortId port : first_few(recabling.seen, kMostCablesNamed)) {
    const auto plug = std::find_if(plugs.begin(), plugs.end(),
                                   [&](const Recabling::Plug& it) { return it.found_in == port; });
    add(topology.cable_name(link_from(port)),
        topology.witness(port) == Witness::kTraces ? kTracedCableConfidence : 1,
        plug == plugs.end() ? "" : plug->cable->label);
  }
  for (const Recabling::Plug& it : plugs) {
    finding.subjects.push_back(planned_name(topology, *it.cable));
    if (!it.found_in) add(finding.subjects.back(), kUnseenCableConfidence, it.cable->label);
  }
  // Parts of a ring that were seen apart become one incident.
  finding.covers = finding.subjects;
}

void add_recabled_evidence(const Topology& topology, const Recabling& recabling, Finding& finding) {
  for (const Recabling::Plug& it : first_few(recabling.plugs, kMostCablesTold)) {
    const std::string& label = it.cable->label;
    finding.add_evidence(
        kPlanEvidence,
        fmt::format("The topology file has {}{}.{}", planned_name(topology, *it.cable),
                    label.empty() ? "" : ", labelled " + label,
                    it.found_in ? "" : " Where that cable leads now has not been seen."));
  }
  for (const PortId port : first_few(recabling.seen, kMostCablesTold)) {
    finding.add_evidence("seen", fmt::format("{} {}.", name_of_witness(topology.witness(port)),
                                             topology.cable_name(link_from(port))));
  }
}

}  // namespace

Finding describe_recabling(const Topology& topology, const Recabling& recabling) {
  Finding finding;
  add_recabled_suspects(topology, recabling, finding);
  add_recabled_evidence(topology, recabling, finding);
  finding.describe(
      "miscabling", recabling.is_harmless ? "info" : "ticket", headline_of(topology, recabling),
      fmt::format("{} {} Or, if the cables are to stay, correct the topology file; `fabricscope "
                  "topology export` writes them as they are seen.",
                  how_to_replug(topology, recabling),
                  recabling.is_harmless
                      ? "The same devices are joined either way, so this can wait unless those "
                        "ports are set up differently."
                      : "Until then traffic takes other ways than were planned, which can slow "
                        "jobs or cut NICs off."));
  return finding;
}

Finding describe_odd_cabling(const Topology& topology, const api::Oddity& oddity,
                             double confidence) {
  const bool of_switch = oddity.type() == "uplinks";
  Finding finding{.subjects = {oddity.names().begin(), oddity.names().end()}};
  std::sort(finding.subjects.begin(), finding.subjects.end());
  std::vector<std::string> plugs;
  for (const std::string& name : finding.subjects) {
    finding.add_suspect(of_switch ? "switch" : "nic", name, confidence);
    const auto nic = topology.find_port(name);
    if (!nic) continue;
    plugs.push_back(signposted(topology, topology.port(*nic)));
    finding.add_evidence("seen", fmt::format("{} {}.", name_of_witness(topology.witness(*nic)),
                                             topology.cable_name(link_from(*nic))));
  }
  finding.add_evidence("peers",
                       "There is no topology file, so this goes by how most of its like are "
                       "cabled. The fabric may be meant to be so.");
  std::string remedy = fmt::format(
      "Look on {} for an uplink that is down, unplugged or in the wrong switch.", oddity.names(0));
  if (plugs.size() == 2) {
    remedy = fmt::format("Exchange the plugs in {} and {}.", plugs[0], plugs[1]);
  } else if (plugs.size() == 1) {
    remedy = fmt::format(
        "Move the cable of {} to the {} that this NIC has on other hosts, unless it is only this "
        "host's name for the NIC that differs.",
        plugs[0], oddity.type());
  }
  const std::string& text = oddity.text();
  finding.describe("miscabling", "ticket",
                   text.substr(0, std::min(text.find(';'), text.size() - 1)),
                   remedy +
                       " If it is meant to be so, give the collector a topology file; `fabricscope "
                       "topology export` writes one.");
  return finding;
}

Finding describe_the_rest(std::span<const Finding> examples, size_t count) {
  Finding finding;
  bool is_grave = false;
  for (const Finding& it : examples) {
    *finding.description.add_suspects() = it.description.suspects(0);
    finding.add_evidence("example", it.description.summary() + ".");
    is_grave |= it.description.base_severity() != "info";
  }
  const bool has_file = has_evidence(examples[0].description, kPlanEvidence);
  finding.describe(
      "miscabling", is_grave ? "ticket" : "info",
      fmt::format("The cabling {} in {}", has_file ? "differs from the topology file" : "is odd",
                  count_of(count, "more place")),
      fmt::format("`fabricscope topology show --json` lists them all. With so many, {}; "
                  "`fabricscope topology export` writes the cables as they are seen.",
                  has_file ? "check the file before any cable"
                           : "the design may be uneven, and a topology file would say so"));
  return finding;
}

}  // namespace fabricscope::analyzer
