#pragma once

#include <optional>

#include "analyzer/circuits/demand.h"

namespace fabricscope::circuits {

// Gives each link of demand a spine, so that the worst load between a leaf and a spine is least,
// and each spine the circuits that this takes. Requires that no leaf asks for more than its
// uplinks. With `today`, it starts from `earlier` if that changes fewer circuits.
api::CircuitPlan plan_circuits(const Demand& demand, const std::optional<Wiring>& today,
                               const Steering& earlier = {});

}  // namespace fabricscope::circuits
