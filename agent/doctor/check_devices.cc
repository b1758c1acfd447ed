// Whether each fabric NIC is there, has a link, and opens.
#include "agent/doctor/checks.h"
#include "agent/nics/sysfs.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::agent::doctor {
namespace {

Finding judge_unmatched(const Facts& facts, const NicChoice& nic) {
  if (nic.problem.find("in the agent's config") != std::string::npos) {
    return warning(nic.problem,
                   "change `nics` or `exclude_nics`, or take the port out of the topology");
  }
  if (!nic.interface.empty())
    return failed(nic.problem, "load the NIC's RDMA driver, or set `transport: auto`");
  std::vector<std::string> names;
  for (const RdmaPort& it : facts.inventory.rdma_ports) names.push_back(it.device);
  for (const Interface& it : facts.inventory.interfaces) {
    if (!it.loopback && !it.is_plumbing) names.push_back(it.name);
  }
  return failed(
      "this host has no interface or RDMA device of that name",
      "load the NIC's driver, or correct the port's name in the topology; this host has " +
          (names.empty() ? "no NIC" : list_of(names, 16)));
}

Finding judge_unusable(const Facts& facts, const NicChoice& nic) {
  if (nic.transport == wire::TRANSPORT_UNSPECIFIED) return judge_unmatched(facts, nic);
  if (nic.trouble == wire::Nic::TROUBLE_LINK_DOWN)
    return failed(nic.problem,
                  "there is no link: check the cable, its modules and the switch port");
  const std::string interface = shell_word(nic.interface);
  if (nic.trouble == wire::Nic::TROUBLE_MISCONFIGURED) {
    return failed(nic.problem, fmt::format("`ip address add ADDRESS/LENGTH dev {}`, or correct the "
                                           "address in the topology",
                                           interface));
  }
  const RdmaPort* rdma = facts.rdma_port_of(nic);
  if (nic.transport == wire::TRANSPORT_INFINIBAND && rdma != nullptr) {
    return failed(nic.problem,
                  rdma->physical_state == "LinkUp"
                      ? "no subnet manager has brought it up: start one, and check with `sminfo`"
                      : fmt::format("enable it: `ibportstate -C {0} -P {1} -D 0 {1} enable`",
                                    shell_word(rdma->device), rdma->number));
  }
  if (!nic.interface.empty())
    return failed(nic.problem, fmt::format("`ip link set {} up`", interface));
  return failed(nic.problem, uses_verbs(nic)
                                 ? "bring up the interface that `rdma link` shows for it"
                                 : "set `transport: auto`, or `modprobe ib_ipoib` on InfiniBand");
}

// What stands between the agent's user and the device, short of opening it.
std::optional<Finding> find_obstacle(const Facts& facts, const NicChoice& nic) {
  const std::filesystem::path all = facts.config.sysfs_root / "class/infiniband_verbs";
  const std::vector<std::string> names = list_names(all);
  const auto name = std::ranges::find_if(names, [&](const std::string& it) {
    return read_attribute(all / it / "ibdev") == nic.rdma_device;
  });
  if (name == names.end())
    return failed("the kernel offers no uverbs device", "`modprobe ib_uverbs`");
  const std::string node = "/dev/infiniband/" + *name;
  const int error = facts.account.access(node, R_OK | W_OK);
  if (error == 0) return std::nullopt;
  if (error == ENOENT) {
    return failed(node + " is missing",
                  "`udevadm trigger --subsystem-match=infiniband_verbs`; in a container, mount "
                  "/dev/infiniband");
  }
  if (!facts.account.can_be_tried()) return skipped("this user may not open " + node, kRunAsRoot);
  return failed(
      fmt::format("{} may not open {}: {}", facts.account.user, node, errno_text(error)),
      "`chmod 666 /dev/infiniband/uverbs*`, and install rdma-core, whose udev rules do so");
}

Finding judge_opening(const Facts& facts, const Result<>& opened, const NicChoice& nic) {
  const std::string link = nic.transport == wire::TRANSPORT_ROCE ? "RoCE" : "InfiniBand";
  if (opened) return ok(fmt::format("up, and opens for {}", link));
  const std::string& cause = opened.error().message;
  if (cause.starts_with("libibverbs does not list")) {
    return failed(fmt::format("libibverbs has no provider library for the driver{}{}",
                              nic.driver.empty() ? "" : " ", nic.driver),
                  "install ibverbs-providers (libibverbs on RHEL), or the vendor's provider");
  }
  if (cause.find(errno_text(ENOMEM)) != std::string::npos ||
      cause.starts_with("cannot register memory")) {
    if (facts.account.locks_more_than_doctor())
      return skipped("up, but this shell may lock too little memory to open it",
                     "run the doctor as root");
    return failed(cause.substr(0, cause.find(';')),
                  "raise the limit on locked memory; see memory lock");
  }
  return failed(cause, fmt::format("see what `ibv_devinfo -d {}` and `dmesg` say; a container or a "
                                   "unit must be allowed the device",
                                   shell_word(nic.rdma_device)));
}

Finding judge_verbs(const Facts& facts, const NicChoice& nic) {
  // An active port without its GID or partition is for `gids` to explain.
  if (!nic.problem.empty()) return skipped("up, but cannot be opened as it is set up", "see gids");
  std::optional<Finding> finding = find_obstacle(facts, nic);
  if (const auto tried = facts.opened.find(nic.port); !finding && tried != facts.opened.end())
    finding = judge_opening(facts, tried->second, nic);
  if (!finding) {
    return facts.pause == Facts::Pause::kYes
               ? skipped("up; not opened, since probes are paused",
                         "run the doctor again after `fabricscope probes resume`")
               : skipped("up; not opened, since probes may be paused", kRunAsRoot);
  }
  if (finding->state == State::kFailed && nic.may_fall_back) {
    finding->state = State::kWarning;
    finding->seen += ", so probes fall back to UDP";
  }
  return *finding;
}

Finding judge_nic(const Facts& facts, const NicChoice& nic) {
  if (uses_verbs(nic) && (nic.problem.empty() || nic.trouble == wire::Nic::TROUBLE_MISCONFIGURED))
    return judge_verbs(facts, nic);
  if (!nic.problem.empty()) return judge_unusable(facts, nic);
  if (facts.config.selection.mode == TransportMode::kUdp) return ok("up, and set to use UDP");
  return warning("up, but has no RDMA device, so probes fall back to UDP",
                 "load the NIC's RDMA driver, such as `modprobe mlx5_ib`; if the jobs use no RDMA, "
                 "set `transport: udp`");
}

Finding judge_absence(const Facts& facts) {
  if (!facts.config.switches.empty())
    return skipped("there is no fabric NIC", "fine, if this host only polls switches");
  if (!facts.plan.discovering())
    return failed("the topology gives this host no port", "add its links to the topology");
  return failed("no fabric NIC is up and has an address",
                "load the drivers and bring the NICs up (`rdma link`, `ip address`), or name them "
                "under `nics` in the config");
}

}  // namespace

Findings check_devices(const Facts& facts) {
  Findings findings;
  if (facts.nics.empty()) findings.push_back(judge_absence(facts));
  for (const NicChoice& nic : facts.nics) {
    const auto is_it = [&](const wire::Plan::Port& it) { return it.name() == nic.port; };
    const bool is_planned =
        facts.plan.discovering() || std::ranges::any_of(facts.plan.ports(), is_it);
    add_for_nic(nic.port,
                is_planned ? judge_nic(facts, nic)
                           : warning("selected by `nics`, but not in the topology, so not probed",
                                     "add its link to the topology, or narrow `nics`"),
                findings);
  }
  std::vector<std::string> spare;
  for (const RdmaPort& port : facts.inventory.rdma_ports) {
    const auto is_on_it = [&](const NicChoice& it) { return facts.rdma_port_of(it) == &port; };
    if (std::ranges::none_of(facts.nics, is_on_it))
      spare.push_back(fmt::format("{}:{} ({})", port.device, port.number, port.state));
  }
  if (!spare.empty()) findings.push_back(ok("left alone: " + list_of(spare)));
  if (!facts.knows_ports && facts.config.switches.empty())
    findings.push_back(skipped("not compared with the topology's ports", "see reachability"));
  return findings;
}

}  // namespace fabricscope::agent::doctor
