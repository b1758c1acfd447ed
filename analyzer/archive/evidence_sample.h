#pragma once

#include "analyzer/engine.h"
#include "proto/history.pb.h"

namespace fabricscope::archive {

// The raw evidence of an incident as it stands, from when its fault began or the window does: the
// flows across its suspects, the neighbours that share their other links, and the suspects'
// counters. It has 1,800 flows at most, whatever the fabric. Nothing if no suspect is in the
// fabric.
std::optional<api::KeptEvidence> sample_evidence(const analyzer::Engine& engine,
                                                 const api::Incident& incident);

// On the flows across the suspects.
uint64_t losses_in(const api::KeptEvidence& kept);

}  // namespace fabricscope::archive
