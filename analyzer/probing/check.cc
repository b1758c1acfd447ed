#include "analyzer/probing/check.h"

#include <algorithm>

#include "analyzer/detect/detector.h"
#include "analyzer/probing/leaf_groups.h"
#include "analyzer/probing/loss_limits.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr int kMostHostsChecked = 4096;
// New flows take a tick to be planned, and the last losses this long to be reported.
constexpr Duration kToBegin = 2s;
constexpr Duration kToReport = 3s;
constexpr Duration kOvertimeStep = 2s;

bool is_about_the_agent(const api::Incident& incident) {
  return incident.kind() == "agent_silent" || incident.kind() == "host_stall";
}

bool touches(const Topology& topology, const api::Incident& incident,
             const std::vector<bool>& links) {
  return std::any_of(
      incident.suspects().begin(), incident.suspects().end(), [&](const api::Suspect& it) {
        const auto suspect = Component::find(topology, it.type(), it.name());
        if (!suspect) return false;
        if (!suspect->is_device()) return links[suspect->id] || links[suspect->id ^ 1U];
        const std::vector<PortId>& ports = topology.device(DeviceId{suspect->id}).ports;
        return std::any_of(ports.begin(), ports.end(),
                           [&](PortId port) { return links[index(port)]; });
      });
}

// Lists the hosts, and warns of what went unprobed. Returns whether every NIC was probed.
bool note_hosts(const Evidence& evidence, const std::vector<DeviceId>& hosts,
                const std::map<LinkId, Tally>& by_link, api::Check& check) {
  const Topology& topology = evidence.topology();
  std::vector<std::string> unprobed;
  for (const DeviceId host : hosts) {
    check.add_hosts(topology.device(host).name);
    if (topology.device(host).ports.empty()) unprobed.push_back(topology.device(host).name);
    for (const PortId nic : topology.device(host).ports) {
      if (!by_link.contains(link_from(nic)) || !by_link.contains(link_into(nic)))
        unprobed.push_back(topology.port_name(nic));
    }
  }
  if (!unprobed.empty()) {
    check.add_warnings(
        fmt::format("No probe with a known fate crossed {}; `fabricscope status` may say why.",
                    list_of(unprobed)));
  }
  if (check.links_covered() < check.links()) {
    check.add_warnings(
        fmt::format("Traffic between these hosts could also take {} that no probe of the check is "
                    "known to have crossed.",
                    count_of(check.links() - check.links_covered(), "link")));
  }
  if (evidence.last_tick().burst_rate() == 0)
    check.add_warnings("Bursts are turned off, so only routine probes were sent.");
  return unprobed.empty();
}

void conclude(api::Check& check, bool notable_loss, bool all_probed) {
  // A cable in the wrong port still carries traffic, so any other fault is told first.
  const auto gravity = [](const api::Incident& it) {
    if (it.kind() == "miscabling") return it.base_severity() == "info" ? 0 : 1;
    return is_about_the_agent(it) ? 0 : 2;
  };
  const auto fault =
      std::max_element(check.incidents().begin(), check.incidents().end(),
                       [&](const auto& a, const auto& b) { return gravity(a) < gravity(b); });
  if (fault != check.incidents().end() && gravity(*fault) > 0) {
    check.set_verdict("fault_found");
    check.set_summary(fmt::format("Fault found: {}.", fault->summary()));
  } else if (notable_loss) {
    check.set_verdict("unexplained_loss");
    check.set_summary(fmt::format(
        "{} of the probes were lost, and no one component explains it so far.",
        format_percent(static_cast<double>(check.probes_lost()) / check.probes_sent())));
  } else if (!all_probed || !check.has_faintest_loss()) {
    check.set_verdict("unknown");
    check.set_summary("The check is incomplete: some of the NICs could not be probed.");
  } else {
    check.set_verdict("no_fault_found");
    check.set_summary(fmt::format(
        "No fault found. None of the {} probed loses more than {}, with 95% confidence for each.",
        count_of(check.links_covered(), "link"), format_percent(check.faintest_loss())));
  }
}

}  // namespace

Result<Check> Check::start(const Evidence& evidence, const api::CheckRequest& request) {
  const Duration length =
      request.seconds() == 0 ? kUsualLength : std::chrono::seconds(request.seconds());
  if (length > kLongest) return fail("a check lasts at most {}", format_duration(kLongest));
  if (request.hosts().empty()) return fail("a check needs at least one host");
  if (request.hosts_size() > kMostHostsChecked)
    return fail("a check takes at most {}", count_of(kMostHostsChecked, "host"));
  std::set<DeviceId> hosts;
  for (const std::string& name : request.hosts()) {
    const auto host = evidence.topology().host_named(name);
    FABRICSCOPE_TRY(host);
    hosts.insert(*host);
  }
  return Check(evidence, {hosts.begin(), hosts.end()}, length);
}

Check::Check(const Evidence& evidence, std::vector<DeviceId> hosts, Duration length)
    : hosts_(std::move(hosts)),
      generation_(evidence.generation()),
      started_at_(evidence.now()),
      probe_until_(started_at_ + kToBegin + length),
      give_up_at_(probe_until_ + kOvertime),
      between_(links_between(evidence)) {}

std::vector<bool> Check::links_between(const Evidence& evidence) const {
  const Topology& topology = evidence.topology();
  std::vector<bool> links(topology.link_count());
  std::vector<PortId> nics;
  for (const DeviceId host : hosts_) {
    for (const PortId nic : topology.device(host).ports) {
      links[index(link_from(nic))] = links[index(link_into(nic))] = true;
      if (hosts_.size() > 1) nics.push_back(nic);
    }
  }
  size_t work = 0;
  for (const LinkId link : LeafGroups(topology, nics).links(evidence.routes(), work))
    links[index(link)] = true;
  return links;
}

std::vector<FlowSlot> Check::present_flows(const Evidence& evidence) const {
  const FlowTable& flows = evidence.flows();
  std::vector<FlowSlot> slots;
  for (const DeviceId host : hosts_) {
    flows.each_flow_of(host, [&](FlowSlot slot, const HostProbes::Current& /*current*/) {
      const DeviceId peer = evidence.topology().owner(flows.flow(slot).dst());
      if (hosts_.size() == 1 || std::binary_search(hosts_.begin(), hosts_.end(), peer))
        slots.push_back(slot);
    });
  }
  return slots;
}

std::vector<FlowSlot> Check::step(const Evidence& evidence, double background,
                                  std::span<const stored::Tracked> tracked,
                                  wire::ProbeRequest& request) {
  if (result_) return {};
  if (evidence.generation() != generation_) {
    result_.emplace().set_verdict("unknown");
    result_->set_summary("The topology changed during the check; ask again.");
    return {};
  }
  if (evidence.now() >= probe_until_ + kToReport) {
    api::Check so_far = sum_up(evidence, background, tracked);
    if (so_far.verdict() != "unexplained_loss" || evidence.now() >= give_up_at_) {
      result_ = std::move(so_far);
      return {};
    }
    probe_until_ = evidence.now() + kOvertimeStep;
  }
  if (evidence.now() >= probe_until_) return {};

  wire::ProbeRequest::Mesh& mesh = *request.add_meshes();
  mesh.set_seconds(static_cast<uint32_t>((probe_until_ + 2 * kToReport - evidence.now()) / 1s));
  for (const DeviceId host : hosts_) {
    for (const PortId nic : evidence.topology().device(host).ports) mesh.add_nics(number(nic));
  }
  std::vector<FlowSlot> slots = present_flows(evidence);
  for (const FlowSlot slot : slots) flows_[slot] = evidence.flows().flow(slot).id;
  return slots;
}

api::Check Check::sum_up(const Evidence& evidence, double background,
                         std::span<const stored::Tracked> tracked) const {
  const Topology& topology = evidence.topology();
  const FlowTable& flows = evidence.flows();
  const Interval period{started_at_, evidence.now()};
  api::Check check;
  Tally probes;
  double crossings = 0;
  std::map<LinkId, Tally> by_link;
  for (const auto& [slot, id] : flows_) {
    if (flows.flow(slot).id != id) continue;
    check.set_flows(check.flows() + 1);
    for (const Direction direction : kDirections) {
      const Path& path = flows.legs().path(leg_of(slot, direction));
      const Tally tally = flows.tally(leg_of(slot, direction), period);
      probes += {direction == Direction::kForward ? tally.sent : 0, tally.lost};
      crossings += tally.sent * path.length();
      path.each_link([&](LinkId link) {
        if (between_[index(link)] && tally.sent >= 1) by_link[link] += tally;
      });
    }
  }
  check.set_seconds(static_cast<uint32_t>((probe_until_ - started_at_ - kToBegin) / 1s));
  check.set_probes_sent(probes.whole_sent());
  check.set_probes_lost(probes.whole_lost());
  check.set_links(static_cast<uint32_t>(std::count(between_.begin(), between_.end(), true)));
  check.set_links_covered(static_cast<uint32_t>(by_link.size()));
  std::vector<double> limits;
  limits.reserve(by_link.size());
  for (const auto& [link, tally] : by_link) limits.push_back(upper_limit(tally));
  std::sort(limits.begin(), limits.end());
  if (!limits.empty()) {
    check.set_faintest_loss(limits.back());
    check.set_faintest_loss_median(limits[limits.size() / 2]);
  }

  const bool all_probed = note_hosts(evidence, hosts_, by_link, check);
  for (const stored::Tracked& it : tracked) {
    if (it.incident().state() == "open" && touches(topology, it.incident(), between_))
      *check.add_incidents() = it.incident();
  }
  conclude(check, is_notable_loss(probes, crossings, background), all_probed);
  return check;
}

}  // namespace fabricscope::analyzer
