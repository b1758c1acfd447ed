#pragma once

#include "analyzer/detect/detector.h"

// One transceiver may serve several links, as a twin-port module or a breakout cable does. Those of
// them that fail together are one incident: the first one's, with the others as its companions.
namespace fabricscope::analyzer {

// Makes the finding a companion of `tracked` if that is where it belongs, and says whether it did.
bool join_as_companion(const Evidence& evidence, const Finding& finding, stored::Tracked& tracked);

// Writes its companions into the incident's summary, advice and evidence, in place of what an
// earlier call wrote.
void describe_companions(stored::Tracked& tracked);

}  // namespace fabricscope::analyzer
