#pragma once

#include <string>

#include "analyzer/evidence/evidence.h"
#include "common/base/result.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// The ports that are worst by errors, discards, pauses or load, leaving out those with none. Fails
// for any other word.
Result<api::Top> describe_top(const Evidence& evidence, const std::string& by, size_t limit);

}  // namespace fabricscope::analyzer
