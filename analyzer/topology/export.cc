#include "analyzer/topology/export.h"

#include <algorithm>
#include <set>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "analyzer/topology/shape.h"
#include "common/base/text.h"
#include "common/fabric/provisional.h"
#include "common/fabric/tiers.h"
#include "common/formats/host_list.h"

namespace fabricscope::analyzer {
namespace {

// DOT escapes only the quote, so a backslash just before one cannot be written.
Result<std::string> dot_quoted(std::string_view text) {
  if (text.ends_with('\\') || text.find("\\\"") != std::string_view::npos)
    return fail("DOT cannot hold '{}', for its backslash", text);
  return fmt::format("\"{}\"", boost::replace_all_copy(std::string(text), "\"", "\\\""));
}

Result<std::string> dot_end(const Topology& topology, PortId port) {
  auto device = dot_quoted(topology.device(topology.owner(port)).name);
  if (!device || !topology.has_name(port) || has_made_up_name(topology, port)) return device;
  return dot_quoted(topology.port(port).name).map([&](const std::string& name) {
    return *device + ":" + name;
  });
}

Result<> check_for_slurm(const std::string& name) {
  const auto is_safe = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.');
  };
  if (std::all_of(name.begin(), name.end(), is_safe)) return {};
  return fail(
      "Slurm cannot hold the name '{}', which has more than letters, digits, '-', '_' and '.'",
      name);
}

// Slurm lets a switch have nodes or switches, so a spine's own hosts get a line of their own.
std::set<std::string> names_below(const Topology& topology, const Tiers& tiers,
                                  const std::vector<std::string>& listed_as, DeviceId device,
                                  std::string& text) {
  std::set<std::string> below;
  std::set<std::string> own_hosts;
  for (const PortId port : topology.device(device).ports) {
    const DeviceId other = topology.owner(far_end(port));
    if (tiers.of(other) + 1 == tiers.of(device)) {
      below.insert(listed_as[index(other)]);
    } else if (topology.device(other).is_host) {
      own_hosts.insert(listed_as[index(other)]);
    }
  }
  if (own_hosts.empty()) return below;
  const std::string name = topology.device(device).name + "-hosts";
  text += fmt::format("SwitchName={} Nodes={}\n", name,
                      compress_host_list({own_hosts.begin(), own_hosts.end()}));
  below.insert(name);
  return below;
}

std::set<std::string> meshed_groups(const Topology& topology,
                                    const std::vector<std::string>& listed_as) {
  const auto is_group = [&](PortId port) {
    return topology.device(topology.owner(port)).standing == Standing::kGroup;
  };
  std::set<std::string> groups;
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    if (is_group(PortId{id}) && is_group(far_end(PortId{id})))
      groups.insert(listed_as[index(topology.owner(PortId{id}))]);
  }
  return groups;
}

}  // namespace

Result<std::string> topology_as_dot(const Topology& topology) {
  std::string text = "graph fabric {\n";
  for (const Device& device : topology.devices()) {
    const auto name = dot_quoted(device.name);
    FABRICSCOPE_TRY(name);
    text += fmt::format("  {} [role={}, shape={}];\n", *name, device.is_host ? "host" : "switch",
                        device.is_host ? "ellipse" : "box");
  }
  for (uint32_t port = 0; port < topology.link_count(); port += 2) {
    const auto a = dot_end(topology, PortId{port});
    const auto b = dot_end(topology, PortId{port + 1});
    FABRICSCOPE_TRY(a);
    FABRICSCOPE_TRY(b);
    text += fmt::format("  {} -- {};\n", *a, *b);
  }
  return text + "}\n";
}

Result<std::string> topology_as_slurm(const Topology& topology) {
  const Tiers tiers(topology);
  if (tiers.top() == 0) return fail("no host is cabled to a switch, so there is no tree to write");
  std::vector<std::vector<DeviceId>> by_tier(tiers.top() + 1);
  std::vector<std::string> listed_as;  // by device
  for (uint32_t id = 0; id < topology.devices().size(); ++id) {
    listed_as.push_back(topology.devices()[id].name);
    FABRICSCOPE_TRY(check_for_slurm(listed_as.back()));
    by_tier[tiers.of(DeviceId{id})].push_back(DeviceId{id});
  }
  std::string text;
  for (uint32_t tier = 1; tier <= tiers.top(); ++tier) {
    std::map<std::set<std::string>, std::vector<std::string>> groups;  // by what is below them
    for (const DeviceId device : by_tier[tier]) {
      const std::set<std::string> below = names_below(topology, tiers, listed_as, device, text);
      std::vector<std::string>& group = groups[below];
      group.push_back(listed_as[index(device)]);
      listed_as[index(device)] = group.front();
    }
    for (const auto& [below, group] : groups) {
      if (group.size() > 1)
        text += fmt::format("# {} stands for {}\n", group.front(), compress_host_list(group));
      text += fmt::format("SwitchName={} {}={}\n", group.front(), tier == 1 ? "Nodes" : "Switches",
                          compress_host_list({below.begin(), below.end()}));
    }
  }
  // Slurm runs a job only on nodes with a switch above them all, and a mesh of groups has none.
  const std::set<std::string> meshed = meshed_groups(topology, listed_as);
  if (meshed.size() > 1) {
    text += fmt::format("SwitchName=provider Switches={}\n",
                        compress_host_list({meshed.begin(), meshed.end()}));
  }
  return text;
}

std::vector<std::string> export_caveats(const Topology& topology) {
  const api::TopologyMakeup makeup = makeup_of(topology);
  std::vector<std::string> caveats;
  if (makeup.groups() > 0 || makeup.unseen_switches()) {
    caveats.emplace_back(
        "Stand-ins for switches that do not show are written as switches. With this file as its "
        "topology, the collector probes the same NICs, but takes their links for real cables.");
  }
  if (makeup.traced_switches() > 0) {
    caveats.emplace_back(
        "Switches that are known only from traces are named after an address, and their ports have "
        "no names. Give them their own names before you poll them or run LLDP.");
  }
  size_t loose = 0;
  for (uint32_t id = 0; id < topology.link_count(); ++id)
    loose += topology.port(PortId{id}).loose ? 1 : 0;
  if (loose > 0) {
    caveats.push_back(fmt::format("{} no address, as the one that answers may be another port's.",
                                  count_of(loose, "port") + (loose == 1 ? " has" : " have")));
  }
  if (!topology.displaced().empty()) {
    caveats.push_back(fmt::format("The cables are as they are seen, in place of {} of the file's.",
                                  format_count(topology.displaced().size())));
  }
  return caveats;
}

}  // namespace fabricscope::analyzer
