#pragma once

#include "analyzer/hashing/pool_look.h"

namespace fabricscope::analyzer {

// The test across switches, for a pool that traces tell nothing of, from its byte counters under
// load. Counters do not count flows. But each link that brings a switch traffic brings at least
// one, so the fewest links whose bytes add up to those of a group are a lower bound.
PoolLook look_at_load(const Evidence& evidence, const ChoiceMap& map, const ChoiceMap::Pool& pool,
                      const PoolLookOptions& options);

}  // namespace fabricscope::analyzer
