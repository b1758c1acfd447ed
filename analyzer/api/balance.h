#pragma once

#include <string>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "common/base/result.h"
#include "proto/balance.pb.h"

namespace fabricscope::analyzer {

// One switch's groups of equal-cost links, or with no name the fabric's worst. Fails for a name
// that is no switch's.
Result<api::Balance> describe_balance(const Evidence& evidence,
                                      const std::vector<api::Incident>& open,
                                      const std::string& name);

}  // namespace fabricscope::analyzer
