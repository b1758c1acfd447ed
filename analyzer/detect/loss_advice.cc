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
  std::string relief = "Route traffic off this cable.";
  for (const PortId end : {from_port(link), to_port(link)}) {
    if (topology.is_nic(end)) {
      relief = fmt::format("Keep new jobs off {}.", topology.device(topology.owner(end)).name);
    }
  }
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

}  // namespace

std::string loss_summary(const Topology& topology, const LossVerdict& verdict) {
  const std::string what =
      verdict.black_hole ? "Total loss" : fmt::format("{} loss", format_percent(verdict.ratio));
  const std::string where = fmt::format("{} {}", verdict.likeliest.is_device() ? "at" : "on",
                                        verdict.likeliest.name(topology));
  if (verdict.clear || verdict.other_suspects == 0) return fmt::format("{} {}", what, where);
  return fmt::format("{} {} or {}", what, where, count_of(verdict.other_suspects, "other suspect"));
}

std::string loss_advice(const Topology& topology, const LossVerdict& verdict) {
  if (!verdict.clear) {
    return "The probes cannot tell these suspects apart, so read the error and discard counters of "
           "each before replacing anything. `fabricscope coverage` shows which links are not "
           "separated, and why.";
  }
  const std::string name = verdict.likeliest.name(topology);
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
