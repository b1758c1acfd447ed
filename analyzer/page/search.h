#pragma once

#include "analyzer/evidence/evidence.h"
#include "analyzer/page/atlas.h"
#include "analyzer/page/window.h"
#include "proto/page.pb.h"

namespace fabricscope::page {

// Devices by name or rack; ports by name, link, address or cable label; host lists; the jobs that
// run; and `incidents`, by id. `known` are matches that the caller has found in its stores.
api::Matches search(const analyzer::Evidence& evidence, const Atlas& atlas,
                    std::span<const api::Incident> incidents, std::vector<api::Match> known,
                    std::string_view query, Window window);

// The devices whose names are most like `name`.
std::vector<std::string> nearest_devices(const Topology& topology, const Atlas& atlas,
                                         std::string_view name);

api::Match make_match(const char* type, std::string_view name, std::string_view detail, bool exact);

}  // namespace fabricscope::page
