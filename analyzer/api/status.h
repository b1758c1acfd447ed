#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// `stale` says why the evidence is not current, if it is not.
api::Status describe_status(const Evidence& evidence, const std::vector<api::Incident>& open,
                            const std::optional<std::string>& stale);

}  // namespace fabricscope::analyzer
