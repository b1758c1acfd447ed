#include "analyzer/ticket/service_state.h"

#include <algorithm>

#include "analyzer/counters/link_counters.h"
#include "analyzer/live_jobs/job_book.h"
#include "analyzer/recovery/action.h"
#include "analyzer/ticket/ends.h"
#include "analyzer/ticket/modules.h"
#include "analyzer/ticket/parts.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/fabric/provisional.h"

namespace fabricscope::ticket {
namespace {

constexpr Duration kLoadOver = 2min;
constexpr double kTrickleGbps = 0.1;
constexpr size_t kMostNamed = 16;

// What a part is in the present topology.
struct Whereabouts {
  std::vector<PortId> cables;  // one end of each
  std::vector<DeviceId> hosts;
};

std::optional<Whereabouts> locate(const Topology& topology, const api::TicketPart& part) {
  Whereabouts found;
  const api::TicketEnd& first = part.ends(0);
  if (first.port().empty()) {
    const auto device = topology.find_device(first.device());
    if (!device) return std::nullopt;
    found.cables = topology.device(*device).ports;
  } else {
    const auto port = topology.find_port(name_of(first));
    if (!port ||
        (part.type() == "cable" && topology.port_name(far_end(*port)) != name_of(part.ends(1))))
      return std::nullopt;
    found.cables = {*port};
  }
  std::set<DeviceId> hosts;
  for (const PortId port : found.cables) {
    for (const PortId end : {port, far_end(port)}) {
      if (topology.is_nic(end)) hosts.insert(topology.owner(end));
    }
  }
  found.hosts.assign(hosts.begin(), hosts.end());
  return found;
}

enum class Carrier : uint8_t { kUnread, kUp, kDown, kDisabled };

Carrier carrier_of(const analyzer::Evidence& evidence, PortId cable) {
  Carrier gravest = Carrier::kUnread;
  bool is_up = false;
  for (const PortId end : {cable, far_end(cable)}) {
    if (const analyzer::PortHistory* history = evidence.ports().current(end)) {
      if (history->level(Metric::ENABLED) == 0) gravest = Carrier::kDisabled;
      if (history->level(Metric::UP) == 0) gravest = std::max(gravest, Carrier::kDown);
      is_up = is_up || history->level(Metric::UP) == 1;
    }
    if (!evidence.topology().is_nic(end) || !evidence.is_attended(end)) continue;
    if (evidence.nic(end).trouble == wire::Nic::TROUBLE_LINK_DOWN)
      gravest = std::max(gravest, Carrier::kDown);
    is_up = is_up || evidence.nic(end).open;
  }
  return gravest == Carrier::kUnread && is_up ? Carrier::kUp : gravest;
}

void add_cable_state(const analyzer::Evidence& evidence, PortId cable, api::TicketPart& part) {
  switch (carrier_of(evidence, cable)) {
    case Carrier::kDisabled:
      part.set_service("out_of_service");
      return part.add_service_notes("A port at one end is disabled.");
    case Carrier::kDown:
      part.set_service("down");
      return part.add_service_notes("It has no link, and will take traffic as soon as it has one.");
    case Carrier::kUnread:
      return part.add_service_notes("The state of its ports is not read.");
    case Carrier::kUp:
      break;
  }
  part.set_service("in_service");
  const analyzer::Interval lately{evidence.now() - kLoadOver, evidence.now()};
  const auto gbps = std::max(analyzer::LinkCounters(evidence, link_from(cable)).gbps(lately),
                             analyzer::LinkCounters(evidence, link_into(cable)).gbps(lately));
  if (!gbps) return part.add_service_notes("Its link is up.");
  part.add_service_notes(
      fmt::format("Its link is up, and carried {} Gb/s in its busier direction over the last {}.",
                  *gbps < kTrickleGbps ? fmt::format("under {}", kTrickleGbps)
                                       : fmt::format("{:g}", round_to_digits(*gbps, 2)),
                  format_duration(kLoadOver)));
}

void add_device_state(const analyzer::Evidence& evidence, const Whereabouts& place,
                      api::TicketPart& part) {
  std::map<Carrier, size_t> counts;
  for (const PortId cable : place.cables) ++counts[carrier_of(evidence, cable)];
  const size_t down = counts[Carrier::kDown] + counts[Carrier::kDisabled];
  if (counts[Carrier::kUp] > 0) part.set_service("in_service");
  if (down == place.cables.size()) part.set_service("down");
  part.add_service_notes(fmt::format("It has {}: {} up, {} down and {} not read.",
                                     count_of(place.cables.size(), "link"), counts[Carrier::kUp],
                                     down, counts[Carrier::kUnread]));
  if (part.type() != "switch" || place.hosts.empty()) return;
  std::vector<std::string> names;
  names.reserve(place.hosts.size());
  for (const DeviceId it : place.hosts) names.push_back(evidence.topology().device(it).name);
  part.add_service_notes(fmt::format("Restarting it cuts a NIC off {}: {}.",
                                     count_of(names.size(), "host"), list_of(names, kMostNamed)));
}

bool covers(const Topology& topology, const api::Action& action, const Whereabouts& place,
            const api::TicketPart& part) {
  const api::Target& target = action.target();
  if (action.effect() == "drain") {
    return part.type() != "switch" && place.hosts.size() == 1 &&
           topology.device(place.hosts[0]).name == target.host();
  }
  if (action.effect() != "disable") return false;
  if (!is_cabled(part)) return target.name() == part.name();
  return std::ranges::any_of(target.cables(), [&](const api::Target::Cable& it) {
    return it.name() == topology.cable_name(link_from(place.cables[0]));
  });
}

void add_action_state(const api::Action& action, api::TicketPart& part) {
  namespace state = recovery::state;
  const auto is_in = [&](std::initializer_list<std::string_view> states) {
    return std::ranges::count(states, action.state()) > 0;
  };
  if (is_in({state::kApplying, state::kUndoing, state::kStuck, state::kIneffective})) {
    if (action.effect() == "disable") part.set_service("unknown");
    part.add_service_notes(
        "An automatic action on it is under way, or has not had its effect, so it may be in use.");
  }
  if (is_in({state::kOnTrial})) part.add_service_notes("It has been put back in use, on trial.");
  if (!is_in({state::kVerifying, state::kApplied})) return;
  const std::string since = format_time(from_timestamp(action.applied_at()));
  if (action.effect() == "drain") {
    if (part.service() == "in_service" || part.service() == "unknown") part.set_service("draining");
    return part.add_service_notes(
        fmt::format("{} has been closed to new jobs since {}.", action.target().host(), since));
  }
  part.set_service("out_of_service");
  part.add_service_notes(fmt::format("It was taken out of service automatically at {}.", since));
  if (action.needs_repair()) {
    part.add_service_notes("It stays out until the cluster's operator marks it repaired.");
  } else if (action.has_trial_at()) {
    part.add_service_notes(
        fmt::format("It will be put back in use for a trial from {}, unless the "
                    "cluster's operator holds that off.",
                    format_time(from_timestamp(action.trial_at()))));
  } else {
    part.add_service_notes("It may be put back in use automatically, for a trial.");
  }
}

void add_maintenance(const analyzer::Evidence& evidence, DeviceId host, api::TicketPart& part) {
  const Topology& topology = evidence.topology();
  for (const auto& [source, listed] : evidence.maintenance()) {
    const auto is_it = [&](const auto& it) { return topology.find_host(it.name()) == host; };
    if (std::ranges::none_of(listed.hosts(), is_it)) continue;
    if (part.service() == "in_service") part.set_service("draining");
    part.add_service_notes(fmt::format("The scheduler ({}) has {} in maintenance.", source,
                                       topology.device(host).name));
  }
}

void add_jobs(const api::Incident& incident, const analyzer::Evidence& evidence,
              const Whereabouts& place, api::TicketPart& part) {
  std::set<std::string_view> hosts;
  for (const DeviceId it : place.hosts) hosts.insert(evidence.topology().device(it).name);
  // What was in a job's way then may not be now, if it lies between switches.
  const bool is_in_the_way =
      incident.state() == "open" && part.service() != "out_of_service" && part.service() != "down";
  size_t running = 0;
  for (const auto& [id, job] : evidence.jobs().jobs()) {
    if (job.has_ended()) continue;
    ++running;
    if (std::ranges::any_of(job.hosts, [&](const std::string& it) { return hosts.contains(it); }) ||
        (is_in_the_way && std::ranges::count(incident.affected_jobs(), id) > 0))
      part.add_jobs(id);
  }
  if (!part.jobs().empty()) {
    part.add_service_notes(
        fmt::format("Running jobs that depend on it: {}.",
                    list_of({part.jobs().begin(), part.jobs().end()}, kMostNamed)));
  } else if (running == 0 && !incident.impact().has_jobs_hurt()) {
    part.add_service_notes("Whether jobs use it is not known.");
  } else if (part.service() != "out_of_service" && part.service() != "down") {
    part.add_service_notes(hosts.empty() ? "No running job is known to cross it, but any may."
                                         : "No job is known to run on the hosts that it serves.");
  }
}

}  // namespace

void add_service_state(const api::Incident& incident, const Present& present,
                       api::TicketPart& part) {
  part.set_service("unknown");
  if (part.ends().empty() || part.type() == "fabric") return;
  const analyzer::Evidence& evidence = present.evidence;
  const Topology& topology = evidence.topology();
  const auto place = locate(topology, part);
  if (!place) {
    if (!present.stale) part.set_service("gone");
    return;
  }
  for (const PortId end : is_cabled(part) ? std::vector{place->cables[0], far_end(place->cables[0])}
                                          : std::vector<PortId>()) {
    if (!is_on_stand_in(topology, end)) *part.add_modules() = module_in(evidence, end);
  }
  if (present.stale) return;
  if (part.ends(0).port().empty()) {
    add_device_state(evidence, *place, part);
  } else {
    add_cable_state(evidence, place->cables[0], part);
  }
  for (const api::Action& it : present.actions) {
    if (!it.dry_run() && covers(topology, it, *place, part)) add_action_state(it, part);
  }
  if (part.type() != "switch" && place->hosts.size() == 1)
    add_maintenance(evidence, place->hosts[0], part);
  add_jobs(incident, evidence, *place, part);
}

}  // namespace fabricscope::ticket
