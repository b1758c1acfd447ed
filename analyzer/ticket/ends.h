#pragma once

#include "analyzer/evidence/evidence.h"
#include "proto/ticket.pb.h"

// Ends go by their names, DEVICE or DEVICE:PORT, since those outlast a topology.
namespace fabricscope::ticket {

// Nobody walks to more than this.
inline constexpr int kMostSuspects = 12;

std::string name_of(const api::TicketEnd& end);
inline bool is_unseen(const api::TicketEnd& end) { return end.role() == "unseen"; }

// A link's two, the sender first; a NIC or a device itself; none for a job.
std::vector<std::string> ends_named_by(const api::Suspect& suspect);
// The same, with what the topology adds: a NIC's far end, and a host's NICs.
std::vector<std::string> ends_around(const Topology& topology, const api::Suspect& suspect);
// The NICs of the flows that an incident gives as evidence, if its switches do not show.
std::vector<std::string> flow_ends(const api::Incident& incident);

// As it is now. Nothing if the topology lacks it.
std::optional<api::TicketEnd> read_end(const analyzer::Evidence& evidence, const std::string& name);
api::TicketEnd end_known_by_name(const std::string& name);

}  // namespace fabricscope::ticket
