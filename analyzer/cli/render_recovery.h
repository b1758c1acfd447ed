#pragma once

#include <string>

#include "common/base/time.h"
#include "proto/recovery.pb.h"

namespace fabricscope::cli {

std::string render_actions(const api::Actions& actions, Time now);
std::string render_action(const api::Action& action);
// Without its evidence and its timeline.
std::string render_action_briefly(const api::Action& action);
std::string render_recovery(const api::RecoveryStatus& status);
std::string render_silences(const api::Silences& silences);
std::string render_silence(const api::Silence& silence);

}  // namespace fabricscope::cli
