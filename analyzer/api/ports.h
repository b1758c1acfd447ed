#pragma once

#include <string>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "common/base/result.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// Both ends of the cable at "DEVICE:PORT". Fails for a name that is not in the topology.
Result<api::PortView> describe_port(const Evidence& evidence,
                                    const std::vector<api::Incident>& open,
                                    const std::string& name);

}  // namespace fabricscope::analyzer
