#pragma once

#include <stop_token>

#include "common/daemon/settings.h"

// A changed config is taken up by starting over in the same process, which leaves no setting
// behind. Every daemon already resumes from its data directory without losing or raising anything.
namespace fabricscope {

// Runs this program with --check-config, and blocks meanwhile. The error is what it said.
Result<> check_new_config(const DaemonSettings& settings, const std::stop_token& stop);

// In such a run: whether the new config leaves alone what only a restart may change, since a
// failure to claim those could not be taken back.
Result<> check_reloadable(const DaemonSettings& settings);

// Returns only if it fails.
Error start_over(const DaemonSettings& settings);
// Signals wait from the first of these, across `start_over`, until the second.
void hold_signals();
void release_signals();

}  // namespace fabricscope
