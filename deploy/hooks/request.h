#pragma once

#include "deploy/hooks/outcome.h"
#include "proto/hook.pb.h"

namespace fabricscope::hooks {

// From standard input. Its action is apply or undo, and its id and key are printable and not empty.
Step<api::HookRequest> read_request();

}  // namespace fabricscope::hooks
