#pragma once

#include "deploy/hooks/outcome.h"
#include "proto/hook.pb.h"

namespace fabricscope::hooks {

// Its action is apply or undo, and its id and key are printable and not empty.
Step<api::HookRequest> parse_request(const std::string& text);
// The same from standard input.
Step<api::HookRequest> read_request();

}  // namespace fabricscope::hooks
