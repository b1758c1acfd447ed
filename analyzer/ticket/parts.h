#pragma once

#include "analyzer/evidence/evidence.h"
#include "proto/ticket.pb.h"

namespace fabricscope::ticket {

// Gives the ticket its parts and endpoints as they were, and says how they have changed since.
void add_parts(const api::Incident& incident, const api::TicketRecord& record,
               const analyzer::Evidence& evidence, api::Ticket& ticket);

// Whether it is a cable, or a NIC with its cable.
bool is_cabled(const api::TicketPart& part);

}  // namespace fabricscope::ticket
