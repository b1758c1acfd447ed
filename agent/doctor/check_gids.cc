// Whether each port that uses verbs has an address to send from, and on InfiniBand its partition.
#include "agent/doctor/checks.h"
#include "common/base/text.h"

namespace fabricscope::agent::doctor {
namespace {

Finding judge_roce(const NicChoice& nic, const RdmaPort& port) {
  if (nic.problem.empty()) {
    return ok(fmt::format("a RoCEv2 GID for the {} address, at index {}",
                          nic.address.is_v4() ? "IPv4" : "IPv6", nic.gid_index));
  }
  const std::string lack = nic.problem.substr(0, nic.problem.rfind(';'));
  std::vector<std::string> addresses;
  for (const Gid& gid : port.gids) {
    if (gid.roce_v2) addresses.push_back(gid.address.text());
  }
  if (addresses.empty() && !port.gids.empty()) {
    return failed(lack + "; none of its GIDs is RoCEv2",
                  "enable RoCEv2 in the NIC's firmware and driver, or set `transport: udp`");
  }
  return failed(lack + (addresses.empty() ? "" : "; it has " + list_of(addresses, 3)),
                fmt::format("`ip address add ADDRESS/LENGTH dev {}`, or correct the address in the "
                            "topology",
                            nic.interface.empty() ? "INTERFACE" : shell_word(nic.interface)));
}

Finding judge_infiniband(const NicChoice& nic, const RdmaPort& port) {
  constexpr const char* kJoin =
      "make the port a full member in the subnet manager's partitions.conf, or set "
      "`partition_key` to the jobs' partition";
  if (port.gids.empty())
    return failed("the port has no GID", "check that a subnet manager runs, with `sminfo`");
  if (!nic.problem.empty()) return failed(nic.problem.substr(0, nic.problem.rfind(';')), kJoin);
  if (!nic.partition) return warning("the port's table shows no partition", kJoin);
  if (nic.partition->is_full_member())
    return ok(fmt::format("a GID, and full membership of partition {:#06x}", nic.partition->key));
  return warning(fmt::format("limited membership of partition {:#06x}, which reaches only full "
                             "members",
                             nic.partition->key),
                 kJoin);
}

}  // namespace

Findings check_gids(const Facts& facts) {
  Findings findings;
  for (const NicChoice& nic : facts.nics) {
    const RdmaPort* port = facts.rdma_port_of(nic);
    if (!uses_verbs(nic) || port == nullptr) continue;
    if (port->state != "ACTIVE") {
      add_for_nic(nic.port, skipped("the port is not active", "see devices"), findings);
    } else {
      add_for_nic(nic.port,
                  port->infiniband ? judge_infiniband(nic, *port) : judge_roce(nic, *port),
                  findings);
    }
  }
  if (findings.empty()) findings.push_back(without_verbs(facts));
  return findings;
}

}  // namespace fabricscope::agent::doctor
