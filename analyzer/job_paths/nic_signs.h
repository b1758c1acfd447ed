#pragma once

#include <span>

#include "analyzer/counters/pauses.h"

namespace fabricscope::analyzer {

// What some NICs' counters of retransmissions, timeouts and pauses show.
struct NicSigns {
  uint32_t counted = 0;               // NICs that have any of those, and are being read
  std::vector<std::string> unread;    // NICs that have them, and are not
  std::vector<std::string> troubled;  // sentences, for the first few
  std::vector<std::string> restless;  // the same for what is neither trouble nor quiet
};

NicSigns read_nic_signs(const Evidence& evidence, std::span<const PortId> nics, Interval window,
                        const std::map<LinkId, PausedLink>& paused);

}  // namespace fabricscope::analyzer
