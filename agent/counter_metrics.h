#pragma once

#include <span>

#include "agent/counters/ledger.h"
#include "common/daemon/metrics.h"

namespace fabricscope::agent {

// The last reading of each source, with its age. After a gap too long for a rate, only the age.
void describe_counters(std::span<const Ledger* const> ledgers, Time now, Scrape& scrape);

}  // namespace fabricscope::agent
