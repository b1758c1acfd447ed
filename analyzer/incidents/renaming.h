#pragma once

#include <string>

#include "common/fabric/topology.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// Replaces `from` where it is a whole name: "leaf-1" is no part of "leaf-10" or "leaf-1:swp1".
void replace_name(std::string& text, std::string_view from, std::string_view to);

// Discovery renames what it comes to know better. This gives a fault of `before` the names that its
// places have in `after`, going by NICs and addresses. A cable that has been moved is another one.
void follow_renames(const Topology& before, const Topology& after, stored::Tracked& tracked);

}  // namespace fabricscope::analyzer
