#pragma once

#include "analyzer/recovery/policy.h"
#include "analyzer/recovery/situation.h"
#include "proto/journal.pb.h"

namespace fabricscope::recovery {

// Many faults at once have one cause, or are a mistake of the diagnosis, and taking things out of
// service mends neither. The breaker trips on them, and closes ten minutes after they have gone.
// Faults that are silenced, or already over as those of a backlog are, do not trip it.
void follow_mass_events(const Situation& situation, const Limits& limits,
                        stored::Controls& controls);

// The faults that are open now will not trip it again.
void reset_breaker(const Situation& situation, stored::Controls& controls);

}  // namespace fabricscope::recovery
