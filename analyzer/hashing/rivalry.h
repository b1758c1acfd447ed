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

  // What these flows would send together if only their NICs held them back.
  double demand_gbps(const Evidence& evidence, const RunningFlows& running,
                     std::span<const RunningFlow> some) const;
  double speed_gbps(const Evidence& evidence, LinkId any) const;

  LinkId link{};
  double usual_gbps = 0;       // for a link whose speed is not known: that of a sender, if it is
  DeviceId hub{};              // the switch that all the rivals meet at
  std::vector<LinkId> rivals;  // in use, with the link itself
  std::vector<RunningFlow> candidates;  // all that could take the link, in order
  std::vector<RunningFlow> flows;       // less those that are traced round the hub
  std::vector<RunningFlow> on_link;
  size_t untraced = 0;  // of `flows`, those that may or may not take the link
  size_t unused = 0;    // of `rivals`, those that no flow is known to take
};

}  // namespace fabricscope::analyzer
