#pragma once

#include "common/daemon/settings.h"

namespace fabricscope {

// "HOST:PORT", for people to tell one of several collectors or analyzers by.
std::string name_of_daemon(const DaemonSettings& settings);

}  // namespace fabricscope
