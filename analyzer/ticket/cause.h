#pragma once

#include <cstdint>

#include "proto/api.pb.h"

namespace fabricscope::ticket {

// What is to be done depends on more than an incident's kind.
enum class Cause : uint8_t {
  kDamage,  // and no light is read
  kDimLight,
  kWeakSender,
  kDamageInGoodLight,
  kSharedTransceiver,
  kNoLink,
  kFlapping,
  kSlowLink,
  kBondMember,
  kPcie,
  kLossOnCable,
  kTotalLoss,
  kInsideDevice,
  kPassedOnDamage,
  kSwitch,
  kHost,
  kDeviceDown,
  kLatency,
  kMiscabling,
  kNicOrUplink,
  kUnseenFabric,
  kFullQueue,
  kSlowReceiver,
  kPauses,
  kPauseRing,
  kSettings,
  kHashing,
  kSilentAgent,
  kHostStall,
  kJob,
  kEnd,
};

enum class Finding : uint8_t { kHardware, kUndecided, kNotHardware, kProvider };

Cause cause_of(const api::Incident& incident);
Finding finding_for(Cause cause);
const char* word_for(Cause cause);
const char* word_for(Finding finding);

bool may_be_the_cable(Cause cause);
// Whether all its suspects are involved, rather than one of them.
bool involves_all_suspects(Cause cause);

}  // namespace fabricscope::ticket
