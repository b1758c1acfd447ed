#pragma once

#include <map>
#include <vector>

#include "analyzer/evidence/evidence.h"

// What the ports themselves say of their links going down. A cable goes by the lower of its links.
namespace fabricscope::analyzer {

struct CountedOutages {
  PortId port{};  // the end that counted more
  Count downs;
};

// Over the flap memory, and on a host's cable only while its agent has been running.
std::map<LinkId, CountedOutages> count_outages(const Evidence& evidence);

// The cables between switches of which an end says that it is down, and none that it was disabled,
// each with that end.
std::map<LinkId, PortId> find_cables_down(const Evidence& evidence);

// Whether an end says that it is up and none says otherwise, or has counted a down since `since`.
// Nothing if neither is being read.
std::optional<bool> has_stayed_up(const Evidence& evidence, LinkId link, Time since);

}  // namespace fabricscope::analyzer
