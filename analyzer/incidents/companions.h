#pragma once

#include "analyzer/detect/detector.h"

// One transceiver may serve several links, as a twin-port module or a breakout cable does. Those of
// them that fail together are one incident: the gravest one's, with the others as its companions.
namespace fabricscope::analyzer {

enum class Joined : uint8_t {
  kNot,
  kAsCompanion,
  kAsLeader,  // it is the graver, so the incident is to be updated with it
};
Joined join_by_transceiver(const Evidence& evidence, const Finding& finding,
                           stored::Tracked& tracked);

// Writes its companions into the incident's summary, advice and evidence, in place of what an
// earlier call wrote.
void describe_companions(stored::Tracked& tracked);

}  // namespace fabricscope::analyzer
