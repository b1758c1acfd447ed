#include "analyzer/detect/link_state.h"

#include <algorithm>

#include "analyzer/counters/link_counters.h"
#include "analyzer/counters/port_outages.h"
#include "analyzer/detect/cable_signs.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// A trace may be reported this much later than it was made.
constexpr Duration kTraceLag = 12s;

std::optional<PortId> nic_on(const Topology& topology, LinkId cable) {
  for (const PortId end : {from_port(cable), to_port(cable)}) {
    if (topology.is_nic(end)) return end;
  }
  return std::nullopt;
}

bool is_traced_through(const Evidence& evidence, DeviceId device, Time since) {
  const std::vector<PortId>& ports = evidence.topology().device(device).ports;
  return std::any_of(ports.begin(), ports.end(), [&](PortId port) {
    return is_traced_since(evidence, link_into(port), since);
  });
}

// Whether a leg has since taken another cable between the same two switches.
bool is_bypassed_beside(const Evidence& evidence, const AvoidedLink& avoided) {
  const Topology& topology = evidence.topology();
  return std::ranges::any_of(
      topology.device(topology.from_device(avoided.link)).ports, [&](PortId port) {
        return topology.to_device(link_from(port)) == topology.to_device(avoided.link) &&
               is_traced_since(evidence, link_from(port), avoided.since);
      });
}

struct Group {
  Component suspect;
  std::vector<LinkId> cables;
};

// Gathers the cables that are most of one switch's, or else of one host's; the rest stand alone. A
// leaf is judged by the NICs under it whose agents can tell.
std::vector<Group> group_by_device(const Evidence& evidence, std::vector<LinkId> cables,
                                   double share) {
  const Topology& topology = evidence.topology();
  std::vector<Group> groups;
  for (const bool hosts : {false, true}) {
    std::map<DeviceId, std::vector<LinkId>> by_device;
    for (const LinkId cable : cables) {
      for (const PortId end : {from_port(cable), to_port(cable)}) {
        if (topology.is_nic(end) == hosts) by_device[topology.owner(end)].push_back(cable);
      }
    }
    for (auto& [device, own] : by_device) {
      const std::vector<PortId>& ports = topology.device(device).ports;
      const auto nics = std::count_if(ports.begin(), ports.end(), [&](PortId port) {
        return topology.is_nic(far_end(port)) && evidence.is_attended(far_end(port));
      });
      const auto on_nics = std::count_if(
          own.begin(), own.end(), [&](LinkId it) { return nic_on(topology, it).has_value(); });
      const bool leaf = !hosts && nics > 0;
      const auto affected = static_cast<double>(leaf ? on_nics : std::ssize(own));
      if (affected < 2 || affected < share * static_cast<double>(leaf ? nics : std::ssize(ports)))
        continue;
      groups.push_back({Component::device(topology, device), std::move(own)});
      std::erase_if(cables, [&](LinkId it) {
        return std::count(groups.back().cables.begin(), groups.back().cables.end(), it) > 0;
      });
    }
  }
  for (const LinkId cable : cables) groups.push_back({Component::cable(cable), {cable}});
  return groups;
}

std::string check_the_ends(const Topology& topology, LinkId cable) {
  return fmt::format(
      "Read the state and the log of {} and {}, then reseat, clean or replace the cable "
      "and its transceivers.",
      topology.port_name(from_port(cable)), topology.port_name(to_port(cable)));
}

std::string check_the_device(const std::string& name) {
  return fmt::format(
      "No one cable explains it. Check that {} has power and is not restarting, and read "
      "its log.",
      name);
}

Finding describe_detour(const Evidence& evidence, const Component& suspect,
                        std::span<const AvoidedLink> links, Duration confirm_for) {
  const Topology& topology = evidence.topology();
  Finding finding{.seen = {evidence.now(), evidence.now()}, .confirm_for = confirm_for};
  const std::string name = suspect.name(topology);
  finding.add_suspect(topology, suspect, 1);
  finding.describe(
      "link_down", "ticket", fmt::format("{} is down, and routing goes round it", name),
      "Nothing is being lost, but its capacity is gone. If it was drained on purpose, there is "
      "nothing to do. " +
          (suspect.is_device() ? check_the_device(name) : check_the_ends(topology, links[0].link)));
  for (const AvoidedLink& it : links) {
    finding.seen.from = std::min(finding.seen.from, it.since);
    if (finding.description.evidence_size() == 4) continue;
    finding.add_evidence(
        "paths",
        fmt::format("Of {} traced since that could have taken {}, none did; about {:.0f} should.",
                    count_of(it.detours, "path"), topology.link_name(it.link), it.expected));
  }
  return finding;
}

// One cable's outages, as probes and agents noticed them and as a port counted them. Either may
// miss some, so the greater number stands.
struct Flaps {
  std::span<const LinkHistory::Outage> noticed;
  CountedOutages counted;

  double count() const {
    return std::max(static_cast<double>(noticed.size()), counted.downs.total);
  }

  Interval seen() const {
    return static_cast<double>(noticed.size()) >= counted.downs.total
               ? Interval{noticed.front().at, noticed.back().at}
               : counted.downs.seen;
  }

  void add_evidence(const Topology& topology, Finding& finding) const {
    for (const LinkHistory::Outage& it : noticed.last(std::min<size_t>(noticed.size(), 10))) {
      finding.add_evidence("outage",
                           fmt::format("At {}, {}.", format_time(it.at),
                                       it.by_carrier ? "the NIC lost carrier"
                                                     : "probes were lost both ways across it"));
    }
    if (counted.downs.total == 0) return;
    finding.add_evidence("port",
                         fmt::format("{} counted {}.", topology.port_name(counted.port),
                                     count_of(Tally::whole(counted.downs.total), "link-down")));
  }
};

std::string advice_for(const Topology& topology, const Group& group) {
  return group.suspect.is_device() ? check_the_device(group.suspect.name(topology))
                                   : check_the_ends(topology, group.cables[0]);
}

}  // namespace

void LinkStateDetector::find_flaps(const Evidence& evidence, std::vector<Finding>& findings) const {
  const Topology& topology = evidence.topology();
  std::map<LinkId, Flaps> flaps;
  for (const auto& [cable, times] : evidence.links().outages()) flaps[cable].noticed = times;
  for (const auto& [cable, counted] : count_outages(evidence)) flaps[cable].counted = counted;
  std::vector<LinkId> cables;
  for (const auto& [cable, it] : flaps) {
    if (it.count() >= static_cast<double>(options_.fewest_flaps)) cables.push_back(cable);
  }
  for (const Group& group : group_by_device(evidence, cables, options_.device_share)) {
    const Flaps& own = flaps.at(group.cables[0]);
    Finding& finding = findings.emplace_back(Finding{.seen = own.seen()});
    finding.confirm_for = options_.confirm_for;
    finding.add_suspect(topology, group.suspect, 1);
    finding.describe(
        "link_flap", "page",
        fmt::format("{} went down {} times in {}", group.suspect.name(topology),
                    format_amount(own.count()), format_duration(finding.seen.length())),
        "Take it out of service: each flap can time out a job's connections. " +
            advice_for(topology, group));
    own.add_evidence(topology, finding);
    if (group.suspect.is_device()) continue;
    for (const LinkId link : group.suspect.directions())
      add_signal_evidence(evidence, link, finding);
  }
}

// Where traces have found the same, the ports' word is added to theirs.
void LinkStateDetector::add_ports_down(const Evidence& evidence,
                                       std::vector<Finding>& detours) const {
  const Topology& topology = evidence.topology();
  const std::map<LinkId, PortId> down = find_cables_down(evidence);
  std::vector<LinkId> cables;
  cables.reserve(down.size());
  for (const auto& [cable, port] : down) cables.push_back(cable);
  for (const Group& group : group_by_device(evidence, cables, options_.device_share)) {
    const std::string subject = group.suspect.subject(topology);
    if (down_with_device_.contains(subject)) continue;
    auto finding = std::find_if(detours.begin(), detours.end(),
                                [&](const Finding& it) { return it.subjects[0] == subject; });
    if (finding == detours.end()) {
      finding = detours.insert(
          group.suspect.is_device() ? detours.begin() : detours.end(),
          Finding{.seen = {evidence.ports().find(down.at(group.cables[0]))->changed_at(),
                           evidence.now()},
                  .confirm_for = options_.confirm_switch_for});
      finding->add_suspect(topology, group.suspect, 1);
      finding->describe("link_down", "ticket", group.suspect.name(topology) + " is down",
                        "Its capacity is gone. " + advice_for(topology, group));
    }
    std::vector<std::string> ports;
    ports.reserve(group.cables.size());
    for (const LinkId cable : group.cables) ports.push_back(topology.port_name(down.at(cable)));
    finding->add_evidence("port", fmt::format("Enabled, and with no link: {}.", list_of(ports)));
  }
}

void LinkStateDetector::find_lost_carriers(const Evidence& evidence,
                                           std::vector<Finding>& findings) const {
  const Topology& topology = evidence.topology();
  std::set<LinkId> cables;
  for (const PortId port : evidence.troubled_nics()) {
    if (evidence.nic(port).trouble == wire::Nic::TROUBLE_LINK_DOWN && evidence.is_attended(port)) {
      // Between two hosts, both ends tell of it.
      if (!cables.contains(link_into(port))) cables.insert(link_from(port));
    }
  }
  for (const Group& group :
       group_by_device(evidence, {cables.begin(), cables.end()}, options_.device_share)) {
    Finding& finding = findings.emplace_back(Finding{.seen = {evidence.now(), evidence.now()}});
    finding.confirm_for = options_.confirm_at_start_for;
    std::vector<std::string> names;
    for (const LinkId cable : group.cables) {
      const NicHistory& nic = evidence.nic(from_port(cable));
      finding.seen.from = std::min(finding.seen.from, nic.changed_at);
      if (!nic.listening.empty()) finding.confirm_for = options_.confirm_for;
      names.push_back(topology.port_name(from_port(cable)));
    }
    const std::string name = group.suspect.name(topology);
    finding.add_suspect(topology, group.suspect, 1);
    finding.describe(
        "link_down", "page",
        group.suspect.is_device()
            ? fmt::format("{} of {} are down", count_of(names.size(), "host link"), name)
            : name + " is down",
        advice_for(topology, group));
    finding.add_evidence("nic", fmt::format("No carrier on {}, as {} agent says.", list_of(names),
                                            names.size() == 1 ? "its" : "each one's"));
  }
}

void LinkStateDetector::find_detours(const Evidence& evidence,
                                     std::vector<Finding>& findings) const {
  const Topology& topology = evidence.topology();
  std::map<DeviceId, std::vector<AvoidedLink>> by_far_end;
  for (const AvoidedLink& it : find_avoided_links(evidence, starving_, options_.avoidance_margin)) {
    by_far_end[topology.to_device(it.link)].push_back(it);
  }
  const auto add = [&](const Component& suspect, std::span<const AvoidedLink> links,
                       Duration confirm_for) {
    // A switch goes before the cables that it covers.
    findings.insert(suspect.is_device() ? findings.begin() : findings.end(),
                    describe_detour(evidence, suspect, links, confirm_for));
  };
  for (const auto& [device, links] : by_far_end) {
    std::set<DeviceId> neighbours;
    Time since = Time::max();
    bool is_reached = false;
    for (const AvoidedLink& it : links) {
      is_reached |= is_bypassed_beside(evidence, it);
      neighbours.insert(topology.from_device(it.link));
      since = std::min(since, it.since);
    }
    const bool alive = is_traced_through(evidence, device, since + kTraceLag);
    if (!alive && !is_reached && neighbours.size() > 1) {
      add(Component::device(topology, device), links, options_.confirm_switch_for);
      continue;
    }
    for (const AvoidedLink& it : links) {
      const bool one_way = is_traced_since(evidence, opposite(it.link), it.since + kTraceLag);
      // What comes back into use does so link by link, as traces find it.
      const std::string cable = topology.cable_name(it.link);
      if (down_with_device_.contains(cable) || (one_way && down_cables_.contains(cable))) continue;
      if (one_way) {
        add(Component::link(it.link), {&it, 1}, options_.confirm_one_way_for);
      } else {
        const bool ends_alive = alive && is_traced_through(evidence, topology.from_device(it.link),
                                                           it.since + kTraceLag);
        add(Component::cable(it.link), {&it, 1},
            ends_alive ? options_.confirm_for : options_.confirm_alone_for);
      }
    }
  }
}

void LinkStateDetector::recall(const Evidence& evidence, const Memory& memory) {
  starving_.clear();
  down_cables_.clear();
  down_with_device_.clear();
  for (const stored::Tracked& it : memory.tracked) {
    const size_t before = starving_.size();
    add_starving_switches(evidence.topology(), it.incident(), starving_);
    if (starving_.size() > before) polarized_since_ = from_micros(it.first_found_us());
    if (it.detector() != name() || it.incident().state() != "open") continue;
    down_with_device_.insert(it.covers().begin(), it.covers().end());
    down_cables_.insert(it.incident().suspects(0).name());
  }
}

std::vector<Finding> LinkStateDetector::detect(const Evidence& evidence) {
  std::vector<Finding> findings;
  find_flaps(evidence, findings);
  find_lost_carriers(evidence, findings);
  std::vector<Finding> detours;
  find_detours(evidence, detours);
  add_ports_down(evidence, detours);
  std::move(detours.begin(), detours.end(), std::back_inserter(findings));
  return findings;
}

// A lossy link that is then avoided has most likely been drained, and its loss is still the fault.
// A flapping one is down half the time.
bool LinkStateDetector::revise(const Evidence& evidence, const stored::Tracked& open,
                               Finding& finding) const {
  const std::string& was = open.incident().kind();
  if (finding.description.kind() != "link_down" || open.subjects(0) != finding.subjects[0])
    return true;
  if (was == "link_flap") {
    return evidence.now() - from_timestamp(open.incident().last_seen_at()) > LinkHistory::kMemory;
  }
  return (was != "packet_loss" && was != "corruption") ||
         finding.description.base_severity() == "page";
}

// Whether traces alone raised it, and as a polarization began that could have emptied its links.
bool LinkStateDetector::was_starved(const Topology& topology, const api::Incident& incident,
                                    const Component& suspect) const {
  if (!has_evidence(incident, "paths") || has_evidence(incident, "port") ||
      from_timestamp(incident.opened_at()) < polarized_since_ - options_.polarization_lag)
    return false;
  return std::ranges::any_of(suspect.ports(topology), [&](PortId port) {
    return starving_.contains(topology.owner(port)) ||
           starving_.contains(topology.owner(far_end(port)));
  });
}

std::optional<std::string> LinkStateDetector::recovered(const Evidence& evidence,
                                                        stored::Tracked& tracked) const {
  const Topology& topology = evidence.topology();
  const auto suspect = first_suspect(topology, tracked.incident());
  if (!suspect) return "its suspect is no longer in the topology";
  const Time last_seen = from_timestamp(tracked.incident().last_seen_at());
  if (evidence.now() - last_seen >= options_.confirm_one_way_for &&
      was_starved(topology, tracked.incident(), *suspect))
    return "hash polarization explains why no flow takes it";
  // Routing keeps flows off a flapping cable, so some of its outages go unseen.
  const bool flapped = tracked.incident().kind() == "link_flap";
  const Duration up_for = flapped ? LinkHistory::kMemory : options_.up_for;
  if (evidence.now() - last_seen < up_for) return std::nullopt;
  // Outages from before a change of topology are forgotten.
  if (flapped && evidence.now() - from_micros(tracked.evidence_since_us()) < up_for)
    return std::nullopt;

  // A flap need not have moved any path, so no new trace may come.
  const Time traced_since = flapped ? Time() : last_seen - kTraceLag;
  const bool was_avoided = has_evidence(tracked.incident(), "paths");
  const auto is_up = [&](PortId port) {
    const LinkId link = link_from(port);
    const auto outages = evidence.links().outages().find(LinkId{Component::cable(link).id});
    if (outages != evidence.links().outages().end() &&
        evidence.now() - outages->second.back().at < up_for) {
      return false;
    }
    const auto by_counters = has_stayed_up(evidence, link, evidence.now() - up_for);
    if (by_counters == false) return false;
    if (const auto nic = nic_on(topology, link))
      return evidence.nic(*nic).open && evidence.is_attended(*nic);
    // A link that is up may still be one that routing goes round.
    if (by_counters && (flapped || !was_avoided)) return true;
    return is_traced_since(evidence, link, traced_since) ||
           (suspect->kind != Component::Kind::kLink &&
            is_traced_since(evidence, opposite(link), traced_since));
  };
  const std::vector<PortId> ports = suspect->ports(topology);
  if (std::none_of(ports.begin(), ports.end(), is_up)) return std::nullopt;
  return fmt::format("it is in use again, and has not gone down for {}", format_duration(up_for));
}

}  // namespace fabricscope::analyzer
