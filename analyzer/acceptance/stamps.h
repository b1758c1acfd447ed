#pragma once

#include "common/base/timestamp.h"

namespace fabricscope::acceptance {

// Readings are joined end to end, so their times keep the microseconds.
inline google::protobuf::Timestamp to_stamp(Time time) {
  google::protobuf::Timestamp stamp = to_timestamp(time);
  stamp.set_nanos(static_cast<int32_t>((time - from_timestamp(stamp)) / 1ns));
  return stamp;
}

inline Time from_stamp(const google::protobuf::Timestamp& stamp) {
  return from_timestamp(stamp) + Duration(stamp.nanos() / 1000);
}

}  // namespace fabricscope::acceptance
