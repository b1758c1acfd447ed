#pragma once

#include <span>

#include "analyzer/evidence/evidence.h"
#include "proto/recovery.pb.h"
#include "proto/ticket.pb.h"

namespace fabricscope::ticket {

// What a ticket says of the time at which it is written.
struct Present {
  Time now;
  const analyzer::Evidence& evidence;
  // Those that are not over, whichever incident they are for.
  std::span<const api::Action> actions;
  std::optional<std::string> stale;
};

// `record` is what the hardware log has of the incident.
api::Ticket write_ticket(const api::Incident& shown, const api::TicketRecord& record,
                         const Present& present);

}  // namespace fabricscope::ticket
