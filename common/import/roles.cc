#include "common/import/roles.h"

#include <algorithm>

namespace fabricscope::import {
namespace {

// "eth1" tells nothing: hosts and Linux switches both have it.
std::optional<bool> is_host_by_port(std::string_view port) {
  constexpr std::array kOnHosts = {"mlx", "ib",  "ibp", "ibs",  "hca",   "hfi",  "bnxt", "rocep",
                                   "enp", "ens", "eno", "rdma", "ionic", "rail", "nic"};
  constexpr std::array kOnSwitches = {
      "swp",       "ethernet",       "et", "etp", "xe", "ge", "hundredgige", "fourhundredgige",
      "fortygige", "gigabitethernet"};
  const auto words = words_in_name(port);
  if (words.empty()) return std::nullopt;
  const bool has_slot = port.find('/') != std::string_view::npos;
  if (std::count(kOnSwitches.begin(), kOnSwitches.end(), words[0]) > 0) return false;
  if (has_slot && (words[0] == "eth" || words[0] == "ib")) return false;
  if (std::count(kOnHosts.begin(), kOnHosts.end(), words[0]) > 0) return true;
  return std::nullopt;
}

// "gpu-leaf-3" and "gpu-core-1" tell nothing.
std::optional<bool> is_host_by_name(std::string_view name) {
  constexpr std::array kSwitchWords = {"leaf", "spine", "superspine", "switch", "sw",    "tor",
                                       "core", "agg",   "border",     "exit",   "router"};
  constexpr std::array kHostWords = {"host",    "server", "srv",    "node",   "gpu", "dgx",
                                     "compute", "cn",     "worker", "client", "hgx", "storage"};
  const auto words = words_in_name(name);
  const auto has = [&](const auto& wanted) {
    return std::find_first_of(words.begin(), words.end(), wanted.begin(), wanted.end()) !=
           words.end();
  };
  return has(kHostWords) == has(kSwitchWords) ? std::nullopt : std::optional(has(kHostWords));
}

struct RoleSigns {
  bool has_host_port = false;
  bool has_switch_port = false;
  std::optional<uint32_t> neighbour;
  bool has_several_neighbours = false;
};

std::vector<RoleSigns> signs_of_roles(const Roster& roster) {
  std::vector<RoleSigns> all(roster.members.size());
  for (const Roster::Listing& listing : roster.listings) {
    for (const size_t side : {0, 1}) {
      if (roster.members[listing.devices[side]].is_host) continue;
      RoleSigns& signs = all[listing.devices[side]];
      if (const auto is_host = is_host_by_port(listing.end(side).port))
        (*is_host ? signs.has_host_port : signs.has_switch_port) = true;
      if (listing.cable->is_management) continue;
      const uint32_t far = listing.devices[1 - side];
      if (signs.neighbour.value_or(far) != far) signs.has_several_neighbours = true;
      signs.neighbour = far;
    }
  }
  return all;
}

}  // namespace

std::vector<uint32_t> infer_roles(Roster& roster) {
  const std::vector<RoleSigns> signs = signs_of_roles(roster);
  std::vector<uint32_t> inferred;
  for (uint32_t at = 0; at < roster.members.size(); ++at) {
    Roster::Member& member = roster.members[at];
    if (member.is_host) continue;
    inferred.push_back(at);
    member.is_host = is_host_by_name(member.name);
    if (!member.is_host && signs[at].has_host_port != signs[at].has_switch_port)
      member.is_host = signs[at].has_host_port;
  }
  for (const uint32_t at : inferred) {
    if (roster.members[at].is_host) continue;
    const auto neighbour = signs[at].neighbour;
    roster.members[at].is_host = neighbour && !signs[at].has_several_neighbours &&
                                 !roster.members[*neighbour].is_host.value_or(false);
  }
  return inferred;
}

}  // namespace fabricscope::import
