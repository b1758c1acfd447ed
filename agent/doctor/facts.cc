#include "agent/doctor/facts.h"

#include <sys/resource.h>

#include "agent/delivery/state_file.h"
#include "agent/nics/management.h"
#include "agent/transport/transports.h"

namespace fabricscope::agent::doctor {
namespace {

void read_kept_plan(Facts& facts) {
  const std::filesystem::path path = facts.config.daemon.data_dir / "agent.state";
  if (const auto content = StateFile::read(path)) {
    const wire::AgentState& state = content->state;
    if (state.agent() == facts.config.name) facts.kept_plan = state.plan();
    facts.pause = state.plan().paused() ? Facts::Pause::kYes : Facts::Pause::kNo;
  } else if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
    facts.pause = Facts::Pause::kNo;
  }
}

void choose_nics(Facts& facts) {
  const Config& config = facts.config;
  wire::Plan& plan = facts.plan;
  plan = facts.kept_plan;
  if (const Contact::Answer* answer = facts.contact.answer()) {
    plan.set_in_topology(answer->hello.in_topology());
    plan.set_discovering(answer->hello.discovering());
    *plan.mutable_ports() = answer->hello.ports();
    facts.pause = answer->hello.paused() ? Facts::Pause::kYes : Facts::Pause::kNo;
  }
  facts.knows_ports = plan.in_topology() || plan.discovering();
  if (!facts.knows_ports) plan.set_discovering(true);

  Inventory& inventory = facts.inventory;
  inventory = {read_interfaces(config.sysfs_root),
               read_rdma_ports(config.sysfs_root, config.selection.excluded),
               read_nccl_settings(config.nccl_conf)};
  if (plan.discovering() && config.selection.only.empty()) {
    inventory.management_interface =
        ManagementRoute(config.daemon.collector.host).interface_among(inventory.interfaces);
  }
  facts.nics = select_nics(inventory, plan, config.selection);
}

// Queue pairs of its own, to which nothing is addressed, are no concern of a running agent.
void try_devices(Facts& facts) {
  // This shell's limit is judged by itself, and should not pass for a fault of a device.
  if (rlimit limit{}; ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_MEMLOCK, &limit);
  }
  Poller poller;
  std::vector<std::unique_ptr<Transport>> held;
  for (const NicChoice& nic : facts.nics) {
    if (!uses_verbs(nic) || !nic.problem.empty()) continue;
    auto transport = open_verbs(nic, poller);
    facts.opened[nic.port] = transport ? Result<>() : fail(transport.error());
    if (transport) held.push_back(std::move(*transport));
  }
  facts.pinned_bytes = own_pinned_bytes();
}

}  // namespace

Facts Facts::gather(const Config& config, const Program& program, const Account& account) {
  Facts facts{config, account, wall_time(), Credentials::load(program, config.daemon)};
  if (!config.daemon.credentials_dir.empty())
    facts.identity = IdentityFile::read(config.daemon.data_dir, config.name);
  const std::optional<IdentityFile> file = facts.identity.value_or(std::nullopt);
  facts.contact = Contact::make(config, facts.credentials, file ? file->identity() : std::nullopt);
  read_kept_plan(facts);
  choose_nics(facts);
  if (facts.pause == Pause::kNo) try_devices(facts);
  return facts;
}

const RdmaPort* Facts::rdma_port_of(const NicChoice& nic) const {
  const auto found = std::ranges::find_if(inventory.rdma_ports, [&](const RdmaPort& it) {
    return it.device == nic.rdma_device && it.number == nic.rdma_port;
  });
  return found == inventory.rdma_ports.end() ? nullptr : &*found;
}

}  // namespace fabricscope::agent::doctor
