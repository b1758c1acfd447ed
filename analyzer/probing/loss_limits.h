#pragma once

#include "analyzer/evidence/tally.h"

namespace fabricscope::analyzer {

// The ratio that would have lost more than this 19 times in 20, to two digits. Requires a probe.
double upper_limit(const Tally& tally);

// How much better a third of `added` explains a leg's probes than all of it does, where the rest of
// its path loses `healthy`.
double recovery_nats(const Tally& tally, double healthy, double added);

// Whether the loss is more than healthy links explain. `crossings` is the probes times the links of
// their paths, and `looks` is how many such tallies are being judged together.
bool is_notable_loss(const Tally& tally, double crossings, double background, double looks = 1);

}  // namespace fabricscope::analyzer
