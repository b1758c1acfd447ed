#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "analyzer/localize/component.h"
#include "common/base/timestamp.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::recovery {

using analyzer::Component;
using analyzer::Evidence;
using analyzer::Interval;
using analyzer::Tally;

// An open incident.
struct OpenFault {
  // Three reports, or three readings of a counter.
  static constexpr Duration kFreshFor = 30s;

  const stored::Tracked* tracked;
  std::optional<Component> suspect;  // the first
  std::string silenced_by;           // empty if nothing accounts for it

  const api::Incident& incident() const { return tracked->incident(); }
  Time detected_at() const { return from_timestamp(incident().detected_at()); }
  Time last_seen() const { return from_timestamp(incident().last_seen_at()); }
  bool is_fresh(Time evidence_now) const { return evidence_now - last_seen() <= kFreshFor; }
};

// All that a decision of recovery goes by. It points into the engine, so it lasts for one call.
struct Situation {
  Time now;  // on the analyzer's clock, which runs on when the evidence's does not
  const Evidence& evidence;
  double background = 0;
  std::optional<std::string> stale;  // why the evidence is not to be acted on
  std::vector<OpenFault> faults;

  const Topology& topology() const { return evidence.topology(); }
};

}  // namespace fabricscope::recovery
