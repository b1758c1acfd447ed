#pragma once

#include <optional>
#include <vector>

#include "analyzer/detect/avoided_links.h"
#include "analyzer/job_paths/running_flows.h"

namespace fabricscope::analyzer {

// The flows of running jobs that a hash has put on one link between switches, or on a rival of it.
// Its rivals are the other ways out of its switch, or into the next one if those are more.
struct Rivalry {
  // Nothing if no such flow could take it.
  static std::optional<Rivalry> at(const Evidence& evidence, const RunningFlows& running,
                                   const LinksOutOfUse& out, LinkId link);

  LinkId link{};
  DeviceId hub{};                       // the switch that all the rivals meet at
  std::vector<LinkId> rivals;           // in use, with the link itself
  std::vector<RunningFlow> candidates;  // all that could take the link, in order
  std::vector<RunningFlow> flows;       // less those that are traced round the hub
  std::vector<RunningFlow> on_link;
  size_t untraced = 0;  // of `flows`, those that may or may not take the link
  size_t unused = 0;    // of `rivals`, those that no flow is known to take
};

// What these flows would send together if only their NICs held them back.
double demand_gbps(const Evidence& evidence, const RunningFlows& running,
                   std::span<const RunningFlow> flows);

// Its speed, or where that is unknown one that is the same for all such links.
double assumed_gbps(const Evidence& evidence, LinkId link);

}  // namespace fabricscope::analyzer
