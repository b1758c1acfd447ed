#pragma once

#include <deque>
#include <map>

#include "analyzer/evidence/evidence.h"

namespace fabricscope::analyzer {

// Does for late traces what a collector would have done at the time: when one leg has moved at a
// switch, every older path through that switch is cut back to it.
class PathDoubts {
 public:
  // `evidence` has yet to take the path. Adds the records that should follow it.
  void on_path(const Evidence& evidence, const wire::Record& late, std::deque<wire::Record>& more);

 private:
  std::map<DeviceId, Time> doubted_at_;
};

// Whether the evidence has a later trace of that leg.
bool is_outdated(const Evidence& evidence, const wire::PathRecord& path);

}  // namespace fabricscope::analyzer
