#pragma once

#include "analyzer/evidence/evidence.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// Where counters come from and how that is going, gathered device by device.
class CounterSources {
 public:
  void add_device(const Evidence& evidence, DeviceId device);
  // Sets `ports_counted` and `counter_sources`.
  void write_to(const Evidence& evidence, api::Status& status) const;

 private:
  uint32_t ports_counted_ = 0;
  std::map<std::string, api::CounterSource> switches_;
};

}  // namespace fabricscope::analyzer
