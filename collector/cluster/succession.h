#pragma once

#include <span>
#include <string>
#include <vector>

#include "collector/store/clickhouse_terms.h"

namespace fabricscope::collector {

// When a collector claims the log. It counts its own looks at the members, about a second apart,
// so no clock is compared with another. A mistake costs a takeover, and never a record.
class Succession {
 public:
  static constexpr int kLooksOfPatience = 5;

  // Returns the term to claim now, if any.
  std::optional<uint64_t> look(std::span<const Member> members);
  // While it could not look, the owner may have been as unable to sign.
  void on_failure() { unchanged_ = 0; }

 private:
  std::vector<Member> owners_;
  int unchanged_ = 0;
};

// Of collectors that are missing, or whose clocks would put their agents' evidence at wrong times.
std::vector<std::string> warnings_of(Time now, std::span<const Member> members);
// Those that have signed lately.
size_t count_live(Time now, std::span<const Member> members);

}  // namespace fabricscope::collector
