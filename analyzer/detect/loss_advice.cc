#include "analyzer/detect/loss_advice.h"

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

using Kind = Component::Kind;

std::string host_advice(const std::string& host, Kind kind) {
  const char* direction = kind == Kind::kHostInbound ? "to" : "from";
  return fmt::format(
      "Packets {} every NIC of {} are affected, so look at the host before any cable: its "
      "firewall, "
      "its routes and its NIC driver. Keep new jobs off it meanwhile.",
      kind == Kind::kHost ? "to and from" : direction, host);
}

std::string link_advice(const Topology& topology, const LossVerdict& verdict) {
  const LinkId link{verdict.likeliest.id};
  const std::string from = topology.port_name(from_port(link));
  const std::string to = topology.port_name(to_port(link));
  const std::string relief = relief_for(topology, link);
  if (verdict.likeliest.kind != Kind::kLink) {
    return fmt::format(
        "{} Read the error and discard counters of {} and {}. Errors call for cleaning or "
        "replacing "
        "the cable and its transceivers; with none, look at the ports themselves.",
        relief, from, to);
  }
  if (verdict.black_hole) {
    return fmt::format(
        "{} Compare the packets sent by {} with those received by {}. If they arrive, look for a "
        "filter or a missing route there; if not, check the sender's neighbour entry, then the "
        "cable and its transceivers.",
        relief, from, to);
  }
  return fmt::format(
      "{} Read the CRC and FEC errors on {} and the output discards on {}. Errors call for "
      "cleaning "
      "or replacing the cable and its transceivers; discards mean congestion.",
      relief, to, from);
}

// Light and copper treat all packets alike, so loss of only some points at a switch's settings.
std::string shape_advice(const std::string& name, const LossShape& shape) {
  if (shape.kind == LossShape::kOverMtu) {
    return fmt::format(
        "Set the MTU at both ends of {} to carry the hosts' packets of {}. Small packets pass, so "
        "ping works and jobs hang.",
        name, count_of(shape.value, "byte"));
  }
  if (shape.kind == LossShape::kLarge) {
    return fmt::format(
        "Compare the MTU at both ends of {}, then read its CRC and FEC errors: a marginal cable "
        "hits long packets first, and so can a faulty buffer.",
        name);
  }
  if (shape.kind == LossShape::kClass) {
    return fmt::format(
        "Leave the cable alone. Compare the DSCP map, PFC, buffers and policers for traffic class "
        "{} at {} with those of a healthy port.",
        shape.value, name);
  }
  return fmt::format(
      "Leave the cable alone. Look at {} for an ACL, a corrupt forwarding or ECMP entry, or a "
      "failed member of a link bundle. The flows listed will reproduce it.",
      name);
}

}  // namespace

std::string relief_for(const Topology& topology, LinkId link) {
  for (const PortId end : {to_port(link), from_port(link)}) {
    if (topology.is_nic(end))
      return fmt::format("Keep new jobs off {}.", topology.device(topology.owner(end)).name);
  }
  return "Route traffic off this cable.";
}

std::string loss_headline(const LossVerdict& verdict) {
  const LossShape& shape = verdict.shape;
  const double ratio = shape.kind == LossShape::kAny ? verdict.ratio : shape.ratio;
  const bool total = shape.kind == LossShape::kAny ? verdict.black_hole : ratio >= 0.95;
  std::string what = total ? "Total loss" : format_percent(ratio) + " loss";
  switch (shape.kind) {
    case LossShape::kLarge:
      return fmt::format("{} of packets above {}", what, count_of(shape.value, "byte"));
    case LossShape::kOverMtu:
      return fmt::format("The MTU is too small for packets of {}", count_of(shape.value, "byte"));
    case LossShape::kClass:
      return fmt::format("{} of traffic class {}", what, shape.value);
    case LossShape::kSomeFlows:
      return fmt::format("{} of {} flows in {}", what, shape.value, shape.flows);
    case LossShape::kAny:
      break;
  }
  return what;
}

std::string loss_advice(const Topology& topology, const LossVerdict& verdict) {
  if (!verdict.clear) {
    return "The probes cannot tell these suspects apart, so read the error and discard counters of "
           "each before replacing anything. Only flows with known paths, across some of them and "
           "not the others, would separate them.";
  }
  const std::string name = verdict.likeliest.name(topology);
  if (verdict.shape.kind != LossShape::kAny) return shape_advice(name, verdict.shape);
  if (verdict.likeliest.kind == Kind::kSwitch) {
    return fmt::format(
        "The loss is spread over the ports of {}, so no one cable explains it. Route traffic "
        "around "
        "the switch if the fabric allows, and read its drop counters, forwarding table and log.",
        name);
  }
  if (verdict.likeliest.is_device()) return host_advice(name, verdict.likeliest.kind);
  return link_advice(topology, verdict);
}

}  // namespace fabricscope::analyzer
