#pragma once

#include "analyzer/evidence/evidence.h"
#include "proto/ticket.pb.h"

namespace fabricscope::ticket {

// The other cables of the topology that the transceiver in `port` serves.
api::TicketModule module_in(const analyzer::Evidence& evidence, PortId port);

}  // namespace fabricscope::ticket
