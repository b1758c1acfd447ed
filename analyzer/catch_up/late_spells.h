#pragma once

#include <optional>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// Watches the log for late reports that are worth going back to: all those of a time in which no
// collector could hear, and any others that tell of more than stray loss.
class LateSpells {
 public:
  // Agents try again within this, so no more are to come.
  static constexpr Duration kSettledAfter = 25s;
  // A long backlog is gone through in parts, so that its first faults are not kept waiting.
  static constexpr Duration kLongestWait = 15min;

  explicit LateSpells(const stored::Progress& progress = {});

  // Takes every record that is read, in order, also those that are read again after a restart.
  void note(const wire::Record& record);

  // The spell to go back to now, if any. It stays the same until it is finished.
  std::optional<stored::LateSpell> due();
  void finish() { taken_.reset(); }

  // All of the time that is yet to be gone back to.
  std::optional<Interval> pending() const;
  void store_in(stored::Progress& progress) const;

 private:
  uint64_t noted_;  // the cursor
  Time ticked_at_;
  Time heard_since_;
  std::optional<stored::LateSpell> taken_;
  std::optional<stored::LateSpell> gathering_;
};

}  // namespace fabricscope::analyzer
