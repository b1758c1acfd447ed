#pragma once

#include "analyzer/evidence/evidence.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// Which links the recent probes have crossed, why the others have not been, and which links the
// flows cannot tell apart.
api::Coverage describe_coverage(const Evidence& evidence);
api::LinkCoverage describe_link(const Evidence& evidence, LinkId link);
// Far cheaper than the details.
uint32_t count_covered_links(const Evidence& evidence);

}  // namespace fabricscope::analyzer
