#pragma once

#include <string>
#include <string_view>

#include "analyzer/circuits/demand.h"

// Both take JSON or YAML. Errors read "NAME:LINE: cause".
namespace fabricscope::circuits {

Result<Demand> read_demand(const std::string& text, std::string_view name);
// The list `circuits`, as a plan has it. Other keys are passed over.
Result<Wiring> read_wiring(const std::string& text, std::string_view name, const PodShape& shape);
// The same for its `assignments`, which it need not have.
Result<Steering> read_steering(const std::string& text, std::string_view name,
                               const PodShape& shape);

}  // namespace fabricscope::circuits
