#pragma once

#include <vector>

#include "common/base/time.h"
#include "proto/api.pb.h"

// One incident may be a lossy cable and then its dead switch. The past is judged by what it was
// then.
namespace fabricscope::analyzer {

// Gives `incident` the earlier forms of `before`, and `before` itself if a new fault has taken it
// over. Its `opened_at` must be that of its latest finding.
void keep_earlier_forms(const api::Incident& before, Time now, api::Incident& incident);

// Each earlier form as a resolved incident with the same id, and last the present one.
std::vector<api::Incident> forms_of(const api::Incident& incident);

// When it last grew from a link or a NIC to a whole device; zero if it has not.
Time widened_at(const api::Incident& incident);

}  // namespace fabricscope::analyzer
