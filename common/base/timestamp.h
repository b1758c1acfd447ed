#pragma once

#include <google/protobuf/timestamp.pb.h>

#include "common/base/time.h"

namespace fabricscope {

// The API states times in whole seconds.
inline google::protobuf::Timestamp to_timestamp(Time time) {
  google::protobuf::Timestamp timestamp;
  timestamp.set_seconds(std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count());
  return timestamp;
}

inline Time from_timestamp(const google::protobuf::Timestamp& timestamp) {
  return Time(std::chrono::seconds(timestamp.seconds()));
}

}  // namespace fabricscope
