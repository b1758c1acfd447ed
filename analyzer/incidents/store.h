#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "analyzer/evidence/tally.h"
#include "common/sqlite/database.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// The analyzer's file: its place in the log with the incidents open there, those resolved, what
// people have put on them, and the time that there has been evidence of.
class IncidentStore {
 public:
  static Result<IncidentStore> open(const std::filesystem::path& path);

  Result<stored::Progress> load();
  // Both or neither, so that no incident is lost or opened twice across a crash.
  Result<> save(const stored::Progress& progress, const std::vector<api::Incident>& newly_resolved);
  // Those whose id begins with `id_prefix`, newest first.
  Result<std::vector<api::Incident>> resolved(std::string_view id_prefix = "",
                                              size_t most = SIZE_MAX);
  Result<std::vector<api::Incident>> resolved_that_began(Interval period);

  // In the order of every list of incidents: the newest first, and by id within a second.
  struct Position {
    static Position of(const api::Incident& it) { return {it.opened_at().seconds(), it.id()}; }
    bool operator<(const Position& other) const {
      return std::tie(other.opened_at, id) < std::tie(opened_at, other.id);
    }

    int64_t opened_at = INT64_MAX;
    std::string id;
  };
  // It returns whether to go on.
  using Visitor = std::function<bool(api::Incident)>;
  // Those that were seen in the period, and perhaps a few more. One that nowhere has the text
  // `sought` is not parsed, and comes with no more than its position.
  Result<> each_resolved_during(Interval period, const Position& after, const Visitor& visit,
                                std::string_view sought = "");

  // An incident's acknowledgement and notes, which are stored apart from it.
  Result<> add_remarks(api::Incident& incident);
  Result<> save_remarks(const api::Incident& incident);

  struct Watched {
    double seconds = 0;
    double host_seconds = 0;
  };
  // Call on each tick. It counts once it has been saved.
  void note_tick(Time now, uint32_t hosts);
  Result<Watched> watched(Interval period);

  // The time since which so much has been watched; zero if less has been in all.
  Result<Time> time_before_watching(Duration length);
  // The ids of the first to begin, of those that were resolved before then.
  Result<std::vector<std::string>> oldest(Time resolved_before, int64_t most);
  Result<bool> has(const std::string& id);
  // Drops them with their notes. The time before they began no longer counts as watched, so that it
  // does not read as a time without faults.
  Result<> forget(const std::vector<std::string>& ids);
  Result<uint64_t> bytes();

 private:
  // Ticks with no gap between them, in whole seconds.
  struct Spell {
    int64_t began = 0;
    int64_t ended = 0;
    uint32_t hosts = 0;
  };

  IncidentStore(sqlite::Database database, int64_t watched_until)
      : database_(std::move(database)), spells_{{watched_until, watched_until}} {}

  Result<> each_resolved(const std::string& condition, std::initializer_list<sqlite::Value> values,
                         const Visitor& visit, std::string_view sought = "");

  sqlite::Database database_;
  std::vector<Spell> spells_;  // not yet saved, or the last
};

}  // namespace fabricscope::analyzer
