#pragma once

#include <vector>

#include <boost/container/static_vector.hpp>

#include "analyzer/hashing/choice_map.h"
#include "analyzer/hashing/confinement.h"
#include "common/base/time.h"
#include "common/fabric/path.h"

namespace fabricscope::analyzer {

class Evidence;

// The traced legs that met one choice, each a separate draw of the switch's hash. Those that the
// planner has lately taken back are among them, since it judged them by their paths.
struct ChoiceSample {
  struct Draw {
    uint32_t taken = 0;  // a position among the choice's links
    Time traced_at;
    // The links that it took at earlier choices.
    boost::container::static_vector<LinkId, Path::kMostSteps> earlier;
  };

  ChoiceSample(const Evidence& evidence, const ChoiceMap& map, const ChoiceMap::Choice& met);

  // Whether no leg takes the link at that position.
  bool is_unused(uint32_t position) const { return totals[counted_as[position]] == 0; }
  // How many links the legs with these counts may have taken.
  uint32_t links_taken(const LinkCounts& counts) const;

  const ChoiceMap::Choice* choice;
  // By position. Parallel cables that traces do not tell apart all count as the first of them.
  std::vector<uint32_t> counted_as;
  size_t lost_from_sight = 0;  // legs whose next switch is not known
  std::vector<Draw> draws;
  LinkCounts totals;
  Time rerouted_at;  // when one of the legs last changed its path
};

}  // namespace fabricscope::analyzer
