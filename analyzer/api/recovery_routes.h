#pragma once

#include "analyzer/recovery_service.h"
#include "common/http/server.h"

namespace fabricscope::analyzer {

// /v1/actions, /v1/recovery and /v1/silences
void add_recovery_routes(http::Server& server, RecoveryService& service);

}  // namespace fabricscope::analyzer
