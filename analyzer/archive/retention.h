#pragma once

#include <set>

#include "analyzer/archive/retention_settings.h"
#include "analyzer/incidents/rows.h"
#include "analyzer/incidents/store.h"
#include "analyzer/recovery/journal.h"

namespace fabricscope::archive {

// Drops the oldest resolved incidents, each with all that is kept of it, and the oldest finished
// actions and silences. Age is counted in the time that was watched, so neither a clock that jumps
// nor a long stop ages anything.
class Retention {
 public:
  struct Dropped {
    uint64_t incidents_for_age = 0;
    uint64_t incidents_for_size = 0;
    uint64_t journal_entries = 0;
  };

  // `rows` are the other tables about incidents.
  Retention(const RetentionSettings& settings, analyzer::IncidentStore& store,
            std::vector<analyzer::IncidentRows> rows, recovery::Journal& journal);

  // Each does a bounded amount. `at_hand` are the ids of incidents that the store does not have.
  Result<> prune_incidents(const std::set<std::string>& at_hand);
  Result<> prune_journal();

  const Dropped& dropped() const { return dropped_; }

 private:
  // Rows whose incident was never stored, as when one is found in hindsight that was known.
  struct Strays {
    std::string after;
    std::map<std::string, uint64_t> since;  // the step in which each was first seen
  };

  Result<> forget(const std::vector<std::string>& ids);
  Result<bool> is_too_large();
  Result<> drop_strays(analyzer::IncidentRows& rows, Strays& strays,
                       const std::set<std::string>& at_hand);

  RetentionSettings settings_;
  analyzer::IncidentStore& store_;
  std::vector<analyzer::IncidentRows> rows_;
  std::vector<Strays> strays_;  // for each of those
  recovery::Journal& journal_;
  uint64_t steps_ = 0;
  Dropped dropped_;
};

// Steps that a row may go without an incident.
inline constexpr uint64_t kStepsOfGrace = 360;

}  // namespace fabricscope::archive
