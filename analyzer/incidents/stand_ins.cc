#include "analyzer/incidents/stand_ins.h"

#include <algorithm>
#include <set>

#include <boost/algorithm/string/replace.hpp>

#include "analyzer/detect/suspects.h"
#include "analyzer/incidents/renaming.h"
#include "common/base/text.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

constexpr const char* kSilentSwitches = "switches that answer no trace";
constexpr const char* kJoinedEvidence = "groups";
// A group's links are proven one by one, and the first should not open an incident of its own.
constexpr Duration kWaitForOtherGroups = 8s;

bool is_of_stand_in(const Topology& topology, const Component& place) {
  return place.is_device() ? topology.device(DeviceId{place.id}).is_stand_in()
                           : joins_stand_in(topology, PortId{place.id});
}

// The NIC of a link that joins one to a stand-in.
std::optional<PortId> nic_under_stand_in(const Topology& topology, const Component& place) {
  if (place.is_device() || !is_of_stand_in(topology, place)) return std::nullopt;
  for (const PortId end : {PortId{place.id}, far_end(PortId{place.id})}) {
    if (topology.is_nic(end)) return end;
  }
  return std::nullopt;
}

bool is_between_stand_ins(const Topology& topology, PortId port) {
  return is_on_stand_in(topology, port) && is_on_stand_in(topology, far_end(port));
}

// A hub with groups below it is the provider's, like them.
bool is_the_providers(const Topology& topology, DeviceId id) {
  const Device& device = topology.device(id);
  return device.standing == Standing::kGroup ||
         std::all_of(device.ports.begin(), device.ports.end(),
                     [&](PortId port) { return is_between_stand_ins(topology, port); });
}

std::string phrase_for_link(const Topology& topology, const Component& place) {
  const PortId from{place.id};
  const bool one_way = place.kind == Component::Kind::kLink;
  if (const auto nic = nic_under_stand_in(topology, place)) {
    const char* way = *nic == from ? " (sending)" : " (receiving)";
    return topology.port_name(*nic) + (one_way ? way : "");
  }
  const bool rented = is_between_stand_ins(topology, from);
  const auto end = [&](PortId port) -> std::string {
    const Device& device = topology.device(topology.owner(port));
    if (device.standing == Standing::kUnseen) return rented ? "the other groups" : kSilentSwitches;
    return device.is_stand_in() ? device.name : topology.port_name(port);
  };
  return fmt::format("the {} {} {} {} {}", rented ? "provider's fabric" : "fabric",
                     one_way ? "from" : "between", end(from), one_way ? "to" : "and",
                     end(far_end(from)));
}

std::string phrase_for(const Topology& topology, const Component& place) {
  if (!place.is_device()) return phrase_for_link(topology, place);
  const Device& device = topology.device(DeviceId{place.id});
  if (device.standing == Standing::kGroup) return "the provider's fabric at " + device.name;
  return is_the_providers(topology, DeviceId{place.id})
             ? "the provider's fabric between the groups"
             : fmt::format("the fabric of {}", kSilentSwitches);
}

void reword(const Topology& topology, const Component& place, std::string& text) {
  const auto say = [&](const Component& it) {
    const std::string phrase = phrase_for(topology, it);
    replace_name(text, it.name(topology), phrase);
    if (!phrase.starts_with("the ")) return;
    for (const char* word : {" on ", " at "})
      boost::replace_all(text, word + phrase, " in " + phrase);
    if (text.starts_with(phrase)) text[0] = 'T';
  };
  if (place.is_device()) return say(place);
  const LinkId link{place.id};
  say(Component::cable(link));
  for (const LinkId way : {link, opposite(link)}) {
    say(Component::link(way));
    if (is_on_stand_in(topology, from_port(way)))
      replace_name(text, topology.port_name(from_port(way)), "the far end");
  }
}

std::string advice_without_switches(const Topology& topology, const Component& place,
                                    const api::Incident& incident) {
  if (incident.kind() == "misconfiguration") {
    return "Small packets pass and full-sized ones do not, so ping works and jobs hang. Lower the "
           "NICs' MTU to what the fabric carries, or send its provider this evidence.";
  }
  if (const auto nic = nic_under_stand_in(topology, place)) {
    return fmt::format(
        "Keep new jobs off {}, and read its kernel log and the counters of {}. The fault is in the "
        "NIC or between it and the fabric. On a rented cluster, replace the instance or send the "
        "provider this evidence; on your own, check the NIC's cable and switch port.",
        topology.device(topology.owner(*nic)).name, topology.port(*nic).name);
  }
  if (place.is_device() ? is_the_providers(topology, DeviceId{place.id})
                        : is_between_stand_ins(topology, PortId{place.id})) {
    return fmt::format(
        "No one host explains it, so replacing an instance will not help. Send the provider this "
        "evidence, with its times and flows. Meanwhile {}.",
        place.is_device() ? "place jobs on other hosts where you can"
                          : "keep each job within one group where you can");
  }
  return "It lies among switches that answer no trace, so no one cable can be named. Read their "
         "error and discard counters. To have it named, let them answer traces, poll them or run "
         "LLDP.";
}

// A stand-in's name is the start of its ports' and links' names too.
bool speaks_of_stand_in(const Topology& topology, const Component& place, const std::string& text) {
  const PortId port{place.id};
  const PortId end = is_on_stand_in(topology, port) ? port : far_end(port);
  return text.find(topology.device(topology.owner(end)).name) != std::string::npos;
}

// No probe separates a NIC from what joins it to a stand-in, so they are one suspect.
void merge_nic_suspects(const Topology& topology, api::Incident& incident) {
  google::protobuf::RepeatedPtrField<api::Suspect> merged;
  std::map<PortId, api::Suspect*> by_nic;
  for (const api::Suspect& it : incident.suspects()) {
    const auto place = Component::find(topology, it.type(), it.name());
    const auto nic = place ? nic_under_stand_in(topology, *place) : std::nullopt;
    if (!nic) {
      *merged.Add() = it;
      continue;
    }
    api::Suspect*& first = by_nic[*nic];
    if (first != nullptr) {
      first->set_confidence(stated_confidence(first->confidence() + it.confidence()));
      continue;
    }
    first = merged.Add();
    api::Suspect& suspect = *first = it;
    if (it.type() == "link") suspect.set_link(it.name());
    suspect.set_type("nic");
    suspect.set_name(topology.port_name(*nic));
  }
  const auto others = [](int suspects) {
    return suspects > 1 ? " or " + count_of(suspects - 1, "other suspect") : "";
  };
  if (merged.size() < incident.suspects_size()) {
    boost::replace_last(*incident.mutable_summary(), others(incident.suspects_size()),
                        others(merged.size()));
  }
  incident.mutable_suspects()->Swap(&merged);
}

void retell_ruled_out(const Topology& topology, api::Incident& incident) {
  google::protobuf::RepeatedPtrField<api::RuledOut> kept;
  for (api::RuledOut it : incident.ruled_out()) {
    const auto place = Component::find(topology, it.type(), it.name());
    if (const auto nic = place ? nic_under_stand_in(topology, *place) : std::nullopt) {
      if (place->kind == Component::Kind::kLink)
        it.set_reason((*nic == PortId{place->id} ? "sending: " : "receiving: ") + it.reason());
      it.set_type("nic");
      it.set_name(topology.port_name(*nic));
      if (it.name() == incident.suspects(0).name()) continue;
    }
    *kept.Add() = std::move(it);
  }
  incident.mutable_ruled_out()->Swap(&kept);
}

void retell_at_stand_in(const Topology& topology, const Component& place, Finding& finding) {
  api::Incident& incident = finding.description;
  const bool at_nic = nic_under_stand_in(topology, place).has_value();
  const bool about_the_host =
      at_nic && (place.kind == Component::Kind::kNic || incident.kind() == "congestion");
  const bool unclear = incident.suspects_size() > 1 &&
                       incident.suspects(0).confidence() < SuspectOptions().clear_confidence;
  if (unclear) {
    incident.set_advice(
        "The probes cannot tell these suspects apart. Keep new jobs off any host among them, and "
        "send this evidence to the provider, or to whoever runs the switches.");
  } else if (!about_the_host || speaks_of_stand_in(topology, place, incident.advice())) {
    incident.set_advice(advice_without_switches(topology, place, incident));
  }
  if (!has_evidence(incident, kJoinedEvidence))
    reword(topology, place, *incident.mutable_summary());
  for (api::Evidence& it : *incident.mutable_evidence()) {
    if (!place.is_device()) reword(topology, place, *it.mutable_text());
  }
  if (at_nic) return;
  finding.add_evidence("stand_in",
                       fmt::format("{} is no one {}. It stands for a part of the fabric that does "
                                   "not show, with many paths that may not all be at fault.",
                                   place.name(topology), place.is_device() ? "switch" : "cable"));
}

bool has_address_for_name(const Topology& topology, const Component& place) {
  if (place.is_device()) return topology.device(DeviceId{place.id}).standing == Standing::kTraced;
  return place.kind != Component::Kind::kNic &&
         (has_made_up_name(topology, PortId{place.id}) ||
          has_made_up_name(topology, far_end(PortId{place.id})));
}

size_t count_links_to_groups(const Topology& topology, DeviceId group) {
  const std::vector<PortId>& ports = topology.device(group).ports;
  return std::count_if(ports.begin(), ports.end(),
                       [&](PortId port) { return is_between_stand_ins(topology, port); });
}

// The two directions of one may be found apart.
size_t count_cables(const std::vector<const Finding*>& findings) {
  std::set<std::string> cables;
  for (const Finding* it : findings) cables.insert(it->subjects[0]);
  return cables.size();
}

// The one that loses most gives its account. They are of the group's NICs, or of its other links.
Finding join_findings(const Topology& topology, DeviceId group,
                      const std::vector<const Finding*>& parts, bool of_nics) {
  const Finding& worst = **std::max_element(parts.begin(), parts.end(), [](auto* a, auto* b) {
    return a->description.loss_ratio() < b->description.loss_ratio();
  });
  const std::string& name = topology.device(group).name;
  Finding whole = worst;
  whole.subjects = {name};
  whole.description.clear_suspects();
  whole.description.clear_ruled_out();
  whole.add_suspect("switch", name, worst.description.suspects(0).confidence());
  std::vector<std::string> links;
  links.reserve(parts.size());
  for (const Finding* it : parts) {
    whole.seen = whole.seen.joined(it->seen);
    links.push_back(it->description.suspects(0).name());
  }
  for (const PortId port : topology.device(group).ports) {
    if (of_nics || is_between_stand_ins(topology, port))
      whole.covers.push_back(topology.cable_name(link_from(port)));
  }
  const std::string& summary = worst.description.summary();
  const std::string& first = worst.description.suspects(0).name();
  const size_t place = summary.find(" on " + first);
  whole.description.set_summary(
      fmt::format("{} in the provider's fabric {} {} {}",
                  place == std::string::npos ? "Trouble" : summary.substr(0, place),
                  of_nics ? "at" : "between", name,
                  of_nics ? fmt::format("for each of its {}", count_of(count_cables(parts), "NIC"))
                          : "and " + count_of(count_cables(parts), "other group")));
  whole.add_evidence(kJoinedEvidence,
                     fmt::format("The counts above are those of {}. Together at fault: {}.", first,
                                 list_of(links)));
  return whole;
}

// The way out of a small group fits its losses about as well as all its NICs do, and is one fault.
std::map<DeviceId, std::vector<const Finding*>> losses_of_all_nics(
    const Topology& topology, const std::vector<Finding>& findings) {
  std::map<DeviceId, std::vector<const Finding*>> by_group;
  for (const Finding& it : findings) {
    const auto place = first_suspect(topology, it.description);
    const auto nic = place ? nic_under_stand_in(topology, *place) : std::nullopt;
    if (nic && it.description.kind() == "packet_loss")
      by_group[topology.owner(far_end(*nic))].push_back(&it);
  }
  std::erase_if(by_group, [&](const auto& it) {
    const Device& group = topology.device(it.first);
    const size_t others = count_links_to_groups(topology, it.first);
    return group.standing != Standing::kGroup || others == 0 ||
           count_cables(it.second) < std::max<size_t>(2, group.ports.size() - others);
  });
  return by_group;
}

}  // namespace

void join_at_groups(const Topology& topology, std::vector<Finding>& findings) {
  std::map<DeviceId, std::vector<const Finding*>> by_group;
  for (Finding& it : findings) {
    const auto place = first_suspect(topology, it.description);
    if (!place || place->is_device() || !is_between_stand_ins(topology, PortId{place->id}))
      continue;
    for (const PortId end : {PortId{place->id}, far_end(PortId{place->id})}) {
      const DeviceId group = topology.owner(end);
      if (topology.device(group).standing != Standing::kGroup ||
          count_links_to_groups(topology, group) < 2)
        continue;
      by_group[group].push_back(&it);
      it.confirm_for = std::max(it.confirm_for, kWaitForOtherGroups);
    }
  }
  std::vector<Finding> joined;
  std::set<const Finding*> taken;
  for (const auto& [group, parts] : losses_of_all_nics(topology, findings)) {
    joined.push_back(join_findings(topology, group, parts, true));
    taken.insert(parts.begin(), parts.end());
  }
  for (auto& [group, parts] : by_group) {
    std::erase_if(parts, [&](const Finding* it) { return taken.contains(it); });
    if (2 * count_cables(parts) <= count_links_to_groups(topology, group)) continue;
    joined.push_back(join_findings(topology, group, parts, false));
    taken.insert(parts.begin(), parts.end());
  }
  if (joined.empty()) return;
  for (Finding& it : findings) {
    if (!taken.contains(&it)) joined.push_back(std::move(it));
  }
  findings = std::move(joined);
}

void retell_for_stand_ins(const Topology& topology, Finding& finding) {
  const auto place = first_suspect(topology, finding.description);
  if (!place) return;
  merge_nic_suspects(topology, finding.description);
  if (is_of_stand_in(topology, *place)) retell_at_stand_in(topology, *place, finding);
  retell_ruled_out(topology, finding.description);
}

void note_address_names(const Topology& topology, Finding& finding) {
  const auto place = first_suspect(topology, finding.description);
  if (place && has_address_for_name(topology, *place)) {
    finding.add_evidence(
        "names",
        "A switch or a port that has not told its name goes by an address that answers "
        "traces, or by what it faces. Poll the switches or run LLDP to get the real names.");
  }
}

}  // namespace fabricscope::analyzer
