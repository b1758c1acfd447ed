#pragma once

#include <span>

#include "analyzer/evidence/evidence.h"
#include "analyzer/page/atlas.h"
#include "proto/page.pb.h"

namespace fabricscope::page {

// What a map opens up around: an incident, some devices, a cable, or nothing.
struct Focus {
  std::optional<api::Incident> incident;
  std::vector<DeviceId> devices;
  std::optional<PortId> port;
};

// `open` is gravest first.
api::FabricMap draw_map(const analyzer::Evidence& evidence, const Atlas& atlas, const Focus& focus,
                        std::span<const api::Incident> open, size_t most_paths);

}  // namespace fabricscope::page
