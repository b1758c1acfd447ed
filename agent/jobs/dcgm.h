#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"
#include "proto/job_signals.pb.h"

namespace fabricscope::agent {

// Reads one scrape of dcgm-exporter after another. It remembers each GPU's last Xid, since the
// exporter gives no time for it.
class DcgmReader {
 public:
  // In the order of their indexes. It fails if the text tells of no GPU.
  Result<std::vector<wire::GpuReport>> read(Time now, std::string_view scrape);

 private:
  struct Xid {
    uint32_t code = 0;
    int64_t at_us = 0;
  };

  std::map<uint32_t, Xid> xids_;  // by index
};

}  // namespace fabricscope::agent
