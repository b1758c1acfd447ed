#pragma once

#include <filesystem>
#include <stop_token>

#include "analyzer/recovery/calls.h"

// The two ways of calling a hook. Both block, for the hook's timeout at most.
namespace fabricscope::recovery {

// `json` is the call's request. Commands are given `state_dir` to keep what they must remember.
HookOutcome run_hook_command(const HookCall& call, const std::string& json,
                             const std::filesystem::path& state_dir, const std::stop_token& stop);

// Signed as the Standard Webhooks specification has it, with the idempotency key as the id.
HookOutcome send_webhook(const HookCall& call, const std::string& json,
                         const std::stop_token& stop);

}  // namespace fabricscope::recovery
