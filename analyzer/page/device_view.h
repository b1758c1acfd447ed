#pragma once

#include "analyzer/evidence/evidence.h"
#include "analyzer/page/atlas.h"
#include "analyzer/page/window.h"
#include "proto/page.pb.h"

namespace fabricscope::page {

// reporting, paused, silent, stopped or missing
std::string_view agent_state(const analyzer::Evidence& evidence, DeviceId host);

api::DeviceView describe_device(const analyzer::Evidence& evidence, const Atlas& atlas, DeviceId id,
                                Window window);

}  // namespace fabricscope::page
