#pragma once

#include <span>

#include "analyzer/recovery/situation.h"
#include "proto/journal.pb.h"

// How what a silence covers stood before the work on it, and how it stands after.
namespace fabricscope::recovery {

void record_before(const Situation& situation, std::span<const Component> components,
                   stored::Silence& silence);

// Gives the silence its `after`, `changes` and `verdict`. Returns whether more time could only
// confirm them: it cannot tell a cable that is out from one that no trace has yet come across.
bool compare_after(const Situation& situation, std::span<const Component> components,
                   stored::Silence& silence);

}  // namespace fabricscope::recovery
