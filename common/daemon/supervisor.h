#pragma once

#include <string>

#include "common/base/time.h"

// systemd's notification protocol. Without NOTIFY_SOCKET these do nothing.
namespace fabricscope {

// Such as "READY=1"; several go on lines of their own.
void tell_supervisor(const std::string& state);

// How long it waits for "WATCHDOG=1" before it ends this process; zero if it does not.
Duration watchdog_limit();

}  // namespace fabricscope
