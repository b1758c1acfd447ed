#pragma once

#include <string>
#include <vector>

#include "analyzer/ticket/cause.h"
#include "proto/ticket.pb.h"

// Each of these reads a ticket that has its parts, and is for a reader with no fabricscope.
namespace fabricscope::ticket {

using Sentences = std::vector<std::string>;

Sentences steps_for(Cause cause, const api::Incident& incident, const api::Ticket& ticket);
Sentences verification_for(Cause cause, const api::Incident& incident, const api::Ticket& ticket);
Sentences unknowns_of(Cause cause, const api::Ticket& ticket);

}  // namespace fabricscope::ticket
