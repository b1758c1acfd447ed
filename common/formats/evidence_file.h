#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string_view>

#include "common/base/result.h"
#include "common/fabric/routes.h"

namespace fabricscope {

// One flow in one direction over one period. It has a path, and no more lost than sent.
struct EvidenceLine {
  uint64_t number = 0;  // from 1
  Path path;
  uint64_t sent = 0;
  uint64_t lost = 0;
};

// Reads any prober's results, one JSON object a line, holding one line at a time:
//   {"path": ["gpu-01", "leaf-0:swp49", "spine-1", "leaf-2", "gpu-09"], "sent": 100, "lost": 3}
//   {"src": "gpu-01", "dst": "gpu-09:eth0", "sent": 100, "lost": 0}
// It stops at the first bad line, with "NAME:LINE: cause".
Result<> read_evidence(std::istream& input, std::string_view name, const Routes& routes,
                       const std::function<void(const EvidenceLine&)>& take);

}  // namespace fabricscope
