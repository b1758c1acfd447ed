#pragma once

#include <string>
#include <vector>

#include "analyzer/evidence/evidence.h"

// What the views say of a topology that is being discovered.
namespace fabricscope::analyzer {

// Scout probes reach a peer within seconds, if there is a way.
inline constexpr Duration kFindsAPeerWithin = 60s;

// A NIC that a running agent has found, and that a discovered topology does not have yet.
struct PeerlessNic {
  std::string name;     // HOST:PORT
  std::string problem;  // why it cannot probe, if it cannot
  bool is_overdue = false;
};

std::vector<PeerlessNic> find_peerless_nics(const Evidence& evidence);

// What the topology leaves out, and so what cannot be named. None of it is a fault.
std::vector<std::string> notes_on_topology(const Evidence& evidence);

}  // namespace fabricscope::analyzer
