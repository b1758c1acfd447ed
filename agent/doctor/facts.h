#pragma once

#include <map>

#include "agent/doctor/account.h"
#include "agent/doctor/contact.h"

namespace fabricscope::agent::doctor {

// What more than one check goes by. Gathering it writes nothing, binds no port and sends no probe.
struct Facts {
  enum class Pause : uint8_t { kNo, kYes, kUnknown };

  static Facts gather(const Config& config, const Program& program, const Account& account);

  // Null for a NIC that has none.
  const RdmaPort* rdma_port_of(const NicChoice& nic) const;

  const Config& config;
  const Account& account;
  Time now;
  Result<Credentials> credentials;
  Result<std::optional<IdentityFile>> identity;
  Contact contact;
  wire::Plan kept_plan;  // the agent's last; its version is 0 if there is none
  Pause pause = Pause::kUnknown;

  // Its ports are from the collector, or else from `kept_plan`. If neither knows this host, the
  // NICs are those that the agent would find by itself.
  wire::Plan plan;
  bool knows_ports = false;
  Inventory inventory;
  std::vector<NicChoice> nics;
  // By NIC: whether it opened as the agent opens it. None is tried unless `pause` is kNo.
  std::map<std::string, Result<>> opened;
  uint64_t pinned_bytes = 0;  // while all of those were open
};

inline bool uses_verbs(const NicChoice& nic) {
  return nic.transport == wire::TRANSPORT_ROCE || nic.transport == wire::TRANSPORT_INFINIBAND;
}

}  // namespace fabricscope::agent::doctor
