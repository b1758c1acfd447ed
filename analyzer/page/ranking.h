#pragma once

#include <vector>

#include "proto/api.pb.h"

namespace fabricscope::page {

// By severity, then the jobs hurt, the hosts touched and the capacity left. Equals keep their
// order.
void sort_gravest_first(std::vector<api::Incident>& incidents);

// Leaves what a list shows.
void abridge(api::Incident& incident);

}  // namespace fabricscope::page
