#include "analyzer/detect/misconfiguration.h"

#include <algorithm>

#include <boost/range/adaptor/reversed.hpp>

#include "common/base/text.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

enum class Setting : uint8_t { kAddress, kRoute, kMtu };

struct Mistake {
  PortId nic;
  Time since;
  std::string fact;
};

// Since when, without a break, the NIC has had no route for some of its packets.
std::optional<Mistake> missing_route(const Evidence& evidence, PortId port,
                                     const MisconfigurationOptions& options) {
  const NicHistory& nic = evidence.nic(port);
  Time since;
  Tally tally;
  for (const NicHistory::Sends& sends : boost::adaptors::reverse(nic.sends)) {
    if (sends.unroutable == 0 && sends.period.length() >= 1s) break;
    since = sends.period.from;
    tally += {sends.tally.sent, static_cast<double>(sends.unroutable)};
  }
  if (!nic.open || tally.lost < options.fewest_unroutable) return std::nullopt;
  return Mistake{port, since,
                 fmt::format("no route for {} of {} ({})", format_count(tally.whole_lost()),
                             count_of(tally.whole_sent(), "packet"), printable(nic.send_error))};
}

// A plane or a leaf may have an MTU of its own on purpose, so a NIC whose neighbours all agree with
// it is not odd. A stand-in may hold several planes, and there its neighbours are its namesakes.
bool is_like_its_leaf(const Evidence& evidence, PortId port) {
  const Topology& topology = evidence.topology();
  const bool by_name = is_on_stand_in(topology, far_end(port));
  bool any = false;
  for (const PortId at_leaf : topology.device(topology.owner(far_end(port))).ports) {
    const PortId other = far_end(at_leaf);
    if (other == port || !topology.is_nic(other) || !evidence.nic(other).open) continue;
    if (by_name && topology.port(other).name != topology.port(port).name) continue;
    if (evidence.nic(other).max_payload_bytes != evidence.nic(port).max_payload_bytes) return false;
    any = true;
  }
  return any;
}

Finding describe_mistake(const Evidence& evidence, const Component& suspect, Setting setting,
                         std::span<const Mistake> mistakes) {
  const Topology& topology = evidence.topology();
  const std::string name = suspect.name(topology);
  Finding finding{.seen = {evidence.now(), evidence.now()}};
  finding.add_suspect(topology, suspect, 1);
  for (const Mistake& it : mistakes) {
    finding.seen.from = std::min(finding.seen.from, it.since);
    finding.add_evidence("nic", fmt::format("{}: {}.", topology.port_name(it.nic), it.fact));
  }
  if (setting == Setting::kMtu) {
    finding.describe(
        "misconfiguration", "ticket", fmt::format("{} has another MTU than its peers", name),
        fmt::format("Give {} the MTU of its peers. RDMA connections to it fall back to the "
                    "smaller of the two, or fail where that is not negotiated.",
                    name));
  } else if (setting == Setting::kAddress) {
    finding.describe(
        "misconfiguration", "page", fmt::format("{} is up but has no usable address or GID", name),
        fmt::format("Compare the addresses and the GID table of {} with the topology and with "
                    "a healthy host. Keep new jobs off it meanwhile.",
                    name));
  } else {
    finding.describe(
        "misconfiguration", "page",
        fmt::format("{} has no route to some or all of its peers", name),
        fmt::format("Compare the routes and routing rules for {} with a healthy host's. The "
                    "packets never leave the host, so leave the cable alone.",
                    name));
  }
  return finding;
}

}  // namespace

void MisconfigurationDetector::find_odd_payloads(const Evidence& evidence) {
  const Topology& topology = evidence.topology();
  odd_payloads_.clear();
  std::map<uint8_t, std::map<uint32_t, uint32_t>> counts;
  for (const PortId port : topology.nics()) {
    const NicHistory& nic = evidence.nic(port);
    if (nic.open) ++counts[nic.peer_group][nic.max_payload_bytes];
  }
  for (const auto& [group, by_payload] : counts) {
    std::pair<uint32_t, uint32_t> commonest;
    double all = 0;
    for (const auto& [payload, count] : by_payload) {
      commonest = std::max(commonest, {count, payload});
      all += count;
    }
    if (by_payload.size() == 1 || commonest.first < options_.least_agreement * all) continue;
    for (const PortId port : topology.nics()) {
      const NicHistory& nic = evidence.nic(port);
      if (!nic.open || nic.peer_group != group || nic.max_payload_bytes == commonest.second)
        continue;
      if (!is_like_its_leaf(evidence, port)) odd_payloads_[port] = commonest.second;
    }
  }
}

std::vector<Finding> MisconfigurationDetector::detect(const Evidence& evidence) {
  const Topology& topology = evidence.topology();
  if (scope_ == Scope::kMtu &&
      std::exchange(nic_changes_, evidence.nic_changes()) != evidence.nic_changes()) {
    find_odd_payloads(evidence);
  }
  std::map<std::pair<Setting, DeviceId>, std::vector<Mistake>> mistakes;
  const auto add = [&](Setting setting, Mistake mistake) {
    if ((setting == Setting::kMtu) != (scope_ == Scope::kMtu) || !evidence.is_attended(mistake.nic))
      return;
    mistakes[{setting, topology.owner(mistake.nic)}].push_back(std::move(mistake));
  };
  for (const PortId port : evidence.troubled_nics()) {
    const wire::Nic* registered = evidence.registered(port);
    if (registered != nullptr && registered->trouble() == wire::Nic::TROUBLE_MISCONFIGURED) {
      add(Setting::kAddress,
          {port, evidence.nic(port).changed_at, printable(registered->problem())});
    } else if (auto route = missing_route(evidence, port, options_)) {
      add(Setting::kRoute, std::move(*route));
    }
  }
  for (const auto& [port, usual] : odd_payloads_) {
    const NicHistory& nic = evidence.nic(port);
    add(Setting::kMtu, {port, nic.changed_at,
                        fmt::format("its largest payload is {}, and its peers' is {}",
                                    count_of(nic.max_payload_bytes, "byte"), format_count(usual))});
  }

  std::vector<Finding> findings;
  for (const auto& [key, on_host] : mistakes) {
    if (on_host.size() > 1 && on_host.size() == topology.device(key.second).ports.size()) {
      findings.push_back(
          describe_mistake(evidence, Component::device(topology, key.second), key.first, on_host));
      continue;
    }
    for (const Mistake& it : on_host) {
      findings.push_back(describe_mistake(evidence, Component::nic(it.nic), key.first, {&it, 1}));
    }
  }
  for (Finding& finding : findings) finding.confirm_for = options_.settle_for;
  return findings;
}

std::optional<std::string> MisconfigurationDetector::recovered(const Evidence& evidence,
                                                               stored::Tracked& tracked) const {
  const Topology& topology = evidence.topology();
  const auto suspect = first_suspect(topology, tracked.incident());
  if (!suspect) return "its suspect is no longer in the topology";
  const Time well_since = from_micros(tracked.last_found_us()) + options_.settle_for;
  const auto is_well = [&](PortId port) {
    const NicHistory& nic = evidence.nic(port);
    return nic.open && !nic.listening.empty() && nic.listening.back().interval.to >= well_since;
  };
  const std::vector<PortId> ports = suspect->ports(topology);
  if (std::none_of(ports.begin(), ports.end(), is_well)) return std::nullopt;
  return "it is probing again, and is set up like its peers";
}

}  // namespace fabricscope::analyzer
