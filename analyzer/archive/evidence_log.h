#pragma once

#include <filesystem>
#include <map>

#include "analyzer/engine.h"
#include "analyzer/incidents/rows.h"
#include "proto/history.pb.h"

namespace fabricscope::archive {

// The raw evidence behind each incident, in a file that outlasts the collector's log. It looks a
// few times in the two minutes after an incident opens or changes its diagnosis, and keeps the
// sample that shows the most.
class EvidenceLog {
 public:
  static Result<EvidenceLog> open(const std::filesystem::path& path);

  // Call on each tick of any engine, whatever its time. It counts once it has been saved.
  void note(const analyzer::Engine& engine);
  Result<> save();
  // Nothing for an incident of which none was kept.
  Result<std::optional<api::KeptEvidence>> of(const std::string& incident);

  analyzer::IncidentRows rows() { return {database_, "evidence"}; }
  // Samples that were not taken because too many were waiting to be written.
  uint64_t samples_missed() const { return samples_missed_; }

 private:
  struct Entry {
    // The diagnosis that is being sampled, when it was first seen, and the looks since.
    std::string diagnosis;
    Time since;
    int64_t looks = 0;
    // Of the sample that is kept.
    std::string subject;
    std::string suspect;
    int64_t lost = 0;

    std::string unsaved;  // the sample, packed
    bool has_changed = false;
    int saves_unnoted = 0;
  };

  explicit EvidenceLog(sqlite::Database database) : database_(std::move(database)) {}

  // Null if the file cannot be read.
  Entry* entry_of(const std::string& incident);
  void look(const analyzer::Engine& engine, const stored::Tracked& tracked, Entry& entry);
  Result<> write(const std::string& incident, const Entry& entry);

  sqlite::Database database_;
  std::map<std::string, Entry> entries_;  // of incidents that are open, or not yet saved
  size_t unsaved_bytes_ = 0;
  uint64_t samples_missed_ = 0;
};

}  // namespace fabricscope::archive
