#pragma once

#include "agent/agent.h"
#include "common/daemon/metrics.h"

namespace fabricscope::agent {

void describe_agent(const Agent& agent, Scrape& scrape);

}  // namespace fabricscope::agent
