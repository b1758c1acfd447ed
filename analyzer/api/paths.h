#pragma once

#include <string>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "common/base/result.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// The flows and links between two hosts or NICs ("gpu-01", "gpu-01:eth0"), and the open incidents
// on the way. Fails for a name that is not in the topology, or when no path joins the two.
Result<api::Paths> describe_paths(const Evidence& evidence, const std::vector<api::Incident>& open,
                                  const std::string& src, const std::string& dst);

}  // namespace fabricscope::analyzer
