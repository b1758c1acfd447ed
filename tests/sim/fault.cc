#include "tests/sim/fault.h"

#include <fmt/core.h>

namespace fabricscope::sim {
namespace {

constexpr double kBlackHoleFrom = 0.95;

std::string describe_loss(const Fault& fault, const std::string& place) {
  std::string text = fmt::format("{:.3g}% loss on {}", 100 * fault.loss, place);
  if (fault.larger_than > 0) text += fmt::format(", of packets over {} bytes", fault.larger_than);
  if (fault.traffic_class) text += fmt::format(", of traffic class {}", *fault.traffic_class);
  if (fault.tuple_share < 1) text += fmt::format(", of {:.0f}% of flows", 100 * fault.tuple_share);
  if (fault.clump > Duration()) {
    text += fmt::format(", in spells of {:.3g} ms", 1000 * to_seconds(fault.clump));
  }
  return text;
}

Verdict loss_verdict(const Topology& topology, const Fault& fault) {
  Verdict verdict{{"packet_loss"}, {}, fault.at.name(topology)};
  if (fault.loss >= kBlackHoleFrom) {
    // Total loss of some packets only is fairly called by either name.
    if (fault.larger_than == 0 && !fault.traffic_class && fault.tuple_share == 1) {
      verdict.kinds.clear();
    }
    verdict.kinds.emplace_back("black_hole");
  }
  if (fault.at.type == Place::Type::kNic) {
    verdict.also_listed = std::exchange(verdict.suspect, topology.cable_name(LinkId{fault.at.id}));
  }
  return verdict;
}

}  // namespace

std::string Place::name(const Topology& topology) const {
  if (is_device()) return topology.device(DeviceId{id}).name;
  if (type == Type::kNic) return topology.port_name(PortId{id});
  return type == Type::kLink ? topology.link_name(LinkId{id}) : topology.cable_name(LinkId{id});
}

std::vector<LinkId> Place::links(const Topology& topology) const {
  if (type == Type::kLink) return {LinkId{id}};
  if (!is_device()) return {LinkId{id}, opposite(LinkId{id})};
  std::vector<LinkId> links;
  for (const PortId port : topology.device(DeviceId{id}).ports) {
    links.push_back(link_into(port));
    if (type == Type::kHost) links.push_back(link_from(port));
  }
  return links;
}

std::string describe(const Topology& topology, const Fault& fault) {
  const std::string place = fault.at.name(topology);
  switch (fault.kind) {
    case FaultKind::kLoss:
      return describe_loss(fault, place);
    case FaultKind::kDown:
      return place + " down";
    case FaultKind::kFlap:
      return place + " flapping";
    case FaultKind::kLatency:
      return fmt::format("{} us added on {}", fault.delay.count(), place);
    case FaultKind::kStalls:
      return place + " stalling";
    case FaultKind::kSmallMtu:
      return "a small MTU on " + place;
    case FaultKind::kBadGid:
      return "no GID on " + place;
    case FaultKind::kNoRoute:
      break;
  }
  return "no route from " + place;
}

Verdict expected_verdict(const Topology& topology, const Fault& fault) {
  const std::string name = fault.at.name(topology);
  const LinkId link{fault.at.id};
  switch (fault.kind) {
    case FaultKind::kLoss:
      return loss_verdict(topology, fault);
    case FaultKind::kDown:
      return {{fault.at.type == Place::Type::kHost ? "agent_silent" : "link_down"}, {}, name};
    case FaultKind::kFlap:
      return {{"link_flap"}, {"link_down"}, name};
    case FaultKind::kLatency: {
      // Every round trip that crosses a host's cable crosses it both ways.
      const bool at_host = topology.is_nic(from_port(link)) || topology.is_nic(to_port(link));
      return {{"latency"}, {}, at_host ? topology.cable_name(link) : name};
    }
    case FaultKind::kStalls:
      return {{"host_stall"}, {}, name};
    case FaultKind::kSmallMtu:
    case FaultKind::kBadGid:
    case FaultKind::kNoRoute:
      break;
  }
  return {{"misconfiguration"}, {}, name};
}

}  // namespace fabricscope::sim
