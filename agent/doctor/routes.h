#pragma once

#include "agent/nics/selection.h"

// Questions to the kernel's routing tables. No packet is sent.
namespace fabricscope::agent::doctor {

// Whether a packet from the NIC's address to `peer` has a route by that NIC.
bool has_route(const NicChoice& nic, const IpAddress& peer);

enum class Reach : uint8_t { kNowhere, kOwnSubnet, kGateway };

// The furthest that the NIC's routes lead, in any table. Nothing if they cannot be listed.
std::optional<Reach> reach_of(const NicChoice& nic);

}  // namespace fabricscope::agent::doctor
