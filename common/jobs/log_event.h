#pragma once

#include <optional>

#include "common/jobs/nccl_log.h"
#include "proto/job_signals.pb.h"

namespace fabricscope::jobs {

// Nothing if the message says nothing of use. The caller fills in the job, the time and the count.
// Texts are made printable, as protobuf refuses what is not UTF-8.
std::optional<wire::LogEvent> to_event(const NcclMessage& message);

// The message's time is the event's, in whole seconds. A body of an unknown kind gives no event.
NcclMessage from_event(const wire::LogEvent& event);

}  // namespace fabricscope::jobs
