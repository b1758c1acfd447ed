#pragma once

#include <span>

#include "analyzer/detect/detector.h"
#include "analyzer/topology/recabling.h"

// What a miscabling incident says.
namespace fabricscope::analyzer {

// The type of the evidence that quotes the topology file.
inline constexpr const char* kPlanEvidence = "plan";

// Its suspects are the cables as they are seen, and its subjects those of the file, which stay the
// same as more of the mistake comes to light.
Finding describe_recabling(const Topology& topology, const Recabling& recabling);
Finding describe_odd_cabling(const Topology& topology, const api::Oddity& oddity,
                             double confidence);
// One finding, with no subject yet, for `count` mistakes of which these are the gravest.
Finding describe_the_rest(std::span<const Finding> examples, size_t count);

}  // namespace fabricscope::analyzer
