#pragma once

#include "analyzer/ticket/ticket.h"

namespace fabricscope::ticket {

// Says whether the part is in use now, by which jobs, and what else goes down with it.
void add_service_state(const api::Incident& incident, const Present& present,
                       api::TicketPart& part);

}  // namespace fabricscope::ticket
