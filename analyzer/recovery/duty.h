#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/recovery/journal.h"
#include "common/base/time.h"
#include "proto/duty.pb.h"

namespace fabricscope::recovery {

// Who has paused the recovery of an analyzer that has taken over.
inline constexpr const char* kByTakeover = "takeover";

// What a journal holds that an analyzer with another would not know of, each as a phrase.
std::vector<std::string> in_hand(const Journal& journal);

// Whether this is the analyzer that acts, as far as the collector has told it.
class Duty {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  // The collector gives it to another after 30 s.
  static constexpr Duration kSureFor = 20s;

  Duty() = default;
  // `known` is the last that was heard before this start.
  Duty(wire::Candidate own, wire::Duty known);

  // Takes the answer to a request that was sent at `asked`. If it has taken over from another,
  // returns why its recovery must wait for an operator.
  std::optional<std::string> hear(Instant asked, const wire::Duty& duty);

  const wire::Candidate& own() const { return own_; }
  const wire::Duty& known() const { return known_; }
  bool holds() const { return holds_; }
  // Each as sentences: that another analyzer acts, and that one may be acting by now.
  std::optional<std::string> stands_by() const;
  std::optional<std::string> doubt(Instant now) const;

 private:
  wire::Candidate own_;
  wire::Duty known_;
  bool holds_ = false;
  std::optional<Instant> confirmed_at_;
};

}  // namespace fabricscope::recovery
