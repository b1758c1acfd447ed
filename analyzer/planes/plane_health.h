#pragma once

#include <span>

#include "analyzer/evidence/evidence.h"
#include "proto/planes.pb.h"

namespace fabricscope::analyzer {

// From the best to the worst.
enum class CableState : uint8_t { kGood, kUnknown, kDenied };

CableState state_of_cable(const LoopTable& loops, PortId end);
const char* name_of(CableState state);

// With up to `most_nics` of the NICs of `hosts`, or without hosts, of those with a port that is not
// good.
api::Planes describe_planes(const Evidence& evidence, std::span<const DeviceId> hosts,
                            size_t most_nics);

}  // namespace fabricscope::analyzer
