#pragma once

#include "analyzer/evidence/evidence.h"
#include "proto/planes.pb.h"

namespace fabricscope::analyzer {

// The same for the same entries, also after a restart.
std::string denylist_version(const Evidence& evidence);
api::Denylist describe_denylist(const Evidence& evidence);
// Each end is a host, or HOST:PORT.
Result<> add_paths_between(const Evidence& evidence, const std::string& src, const std::string& dst,
                           api::Denylist& list);

}  // namespace fabricscope::analyzer
