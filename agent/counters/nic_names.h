#pragma once

#include <optional>
#include <string_view>

#include "agent/counters/reading.h"

namespace fabricscope::agent {

// Where a NIC's driver publishes a counter. One name may mean different things in two of them.
enum class NicTable : uint8_t {
  kEthtool,     // ethtool -S
  kHwCounters,  // ports/N/hw_counters
  kCounters,    // ports/N/counters, which are InfiniBand's PortCounters
  kStatistics,  // class/net/NAME/statistics
};

struct Translation {
  MetricKey key;
  Register kept_in;  // of two names for one key, that with the lower origin is the better
};

// Nothing for a name that the vocabulary has no word for.
std::optional<Translation> translate(NicTable table, std::string_view name);

}  // namespace fabricscope::agent
