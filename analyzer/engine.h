#pragma once

#include <string>

#include "analyzer/incidents/tracker.h"

namespace fabricscope::analyzer {

// The diagnosis: log records in, incidents out. It has no clock, socket or disk, so the same log
// gives the same incidents, whenever it is read and however often the analyzer restarts.
class Engine {
 public:
  // Records up to the cursor of `progress` only rebuild the evidence: they have been judged.
  explicit Engine(const stored::Progress& progress = {});

  // Returns false, having taken nothing, when the batch is of another log than the last one, or of
  // one that has been rolled back. The engine then expects that log from its beginning.
  bool apply(const wire::LogBatch& batch);

  // The cursor of the last record applied; 0 before the first.
  uint64_t applied() const { return applied_; }
  // The cursor up to which incidents have been judged.
  uint64_t judged() const { return judged_; }
  stored::Progress progress() const;

  const Evidence& evidence() const { return evidence_; }
  const IncidentTracker& tracker() const { return tracker_; }
  std::vector<api::Incident> take_resolved() { return tracker_.take_resolved(); }

  // The probes that the last tick called for; nothing if none, or if they have been taken.
  std::optional<wire::ProbeRequest> take_follow_up() { return std::exchange(follow_up_, {}); }

 private:
  std::string log_id_;
  uint64_t applied_ = 0;
  uint64_t judged_;
  Evidence evidence_;
  IncidentTracker tracker_;
  std::optional<wire::ProbeRequest> follow_up_;
};

}  // namespace fabricscope::analyzer
