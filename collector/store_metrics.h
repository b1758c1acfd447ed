#pragma once

#include "collector/retention.h"
#include "common/daemon/metrics.h"

namespace fabricscope::collector {

void describe_store(const Store& store, const Retention& retention, Scrape& scrape);

}  // namespace fabricscope::collector
