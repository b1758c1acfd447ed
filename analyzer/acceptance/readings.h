#pragma once

#include <span>

#include "analyzer/acceptance/question.h"
#include "analyzer/acceptance/seen_cables.h"
#include "analyzer/engine.h"
#include "proto/acceptance.pb.h"

namespace fabricscope::acceptance {

// What the engine knows now of the hosts' cables, and of their leaves' uplinks. It judges nothing,
// keeps nothing and sends no probe. `resolved` are incidents that the engine may have forgotten.
api::CableReadings read_cables(const analyzer::Engine& engine, const SeenCables& seen,
                               std::vector<api::Incident> resolved, std::span<const DeviceId> hosts,
                               const Question& question);

}  // namespace fabricscope::acceptance
