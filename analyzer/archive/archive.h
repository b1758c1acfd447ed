#pragma once

#include "analyzer/archive/evidence_log.h"
#include "analyzer/archive/retention.h"
#include "analyzer/archive/rollups.h"
#include "common/daemon/event_loop.h"
#include "common/daemon/metrics.h"

namespace fabricscope::archive {

// What the analyzer keeps for long, the limits on it, and how the writing of its files is going.
class Archive {
 public:
  struct Files {
    static Result<Files> open(const std::filesystem::path& folder);

    RollupStore rollups;
    EvidenceLog evidence;
  };

  // Those that are passed by reference, and the table of `hardware`, must outlive it.
  Archive(const RetentionSettings& settings, Files files, analyzer::IncidentStore& store,
          analyzer::IncidentRows hardware, recovery::Journal& journal);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;

  // Call on each tick of the live engine. Any other engine is for `evidence().note`.
  void on_tick(const analyzer::Engine& engine);
  // Call before the cursor is saved.
  void save();
  // Call after that. `unsaved` are the resolved incidents that the store lacks.
  void prune(const analyzer::Engine& engine, std::span<const api::Incident> unsaved);

  // For the files that others write. Returns `outcome`.
  Result<> count_write(const char* file, Result<> outcome);
  // Keeps those that wait for a disk within a bound, and counts the oldest as missed.
  void bound(std::vector<api::Incident>& unsaved);
  // Sentences, one for each thing that is failing.
  std::vector<std::string> warnings() const;
  void describe(Scrape& scrape) const;

  EvidenceLog& evidence() { return evidence_; }
  RollupStore& rollups() { return rollups_.store(); }

 private:
  void follow(const char* file, const Result<>& outcome, Retry& retry);
  void measure();

  RetentionSettings settings_;
  Rollups rollups_;
  EvidenceLog evidence_;
  analyzer::IncidentStore& store_;
  analyzer::IncidentRows hardware_;
  recovery::Journal& journal_;
  Retention retention_;
  Time pruned_at_;
  uint64_t rollups_dropped_ = 0;
  uint64_t incidents_missed_ = 0;
  std::map<std::string, uint64_t> failed_writes_;  // these two by file
  std::map<std::string, uint64_t> bytes_;
  Retry rollup_retry_{"store the history of links"};
  Retry evidence_retry_{"store the evidence of incidents"};
  Retry rollup_pruning_retry_{"drop the oldest history of links"};
  Retry incident_pruning_retry_{"drop the oldest incidents"};
  Retry journal_pruning_retry_{"drop the oldest actions and silences"};
};

}  // namespace fabricscope::archive
