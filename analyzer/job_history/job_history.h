#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "analyzer/live_jobs/live_job.h"
#include "common/sqlite/database.h"
#include "proto/jobs.pb.h"

namespace fabricscope::analyzer {

// What was concluded of each job over time, in a file that outlasts the evidence. A job gets an
// entry whenever the conclusion changes, and the entry holds until its next. Recording the same
// ticks again, as after a crash, does no harm.
class JobHistory {
 public:
  // A conclusion that wavers is recorded no oftener than this.
  static constexpr Duration kShortestEntry = 3s;
  // An entry's figures are at most this old, and a long job always has one that is still kept.
  static constexpr Duration kRestateEvery = 1h;
  // Ticks further apart than this have a gap between them, of which nothing is known.
  static constexpr Duration kLongestTickGap = 30s;

  static Result<JobHistory> open(const std::filesystem::path& path, Duration retention,
                                 uint64_t most_bytes = UINT64_MAX);

  // Call `begin_tick` on each tick, and then `record` for each of its jobs.
  void begin_tick(Time now);
  void record(const LiveJob& job, const api::JobNetwork& network);
  // Writes what has been recorded, and drops what is past its retention or its size.
  Result<> save();

  // The job's last entry up to that time, and its first one after it.
  Result<std::optional<api::JobView>> until(const std::string& id, Time time);
  Result<std::optional<api::JobView>> after(const std::string& id, Time time);
  // The jobs that were last recorded, for matching a name that is mistyped.
  Result<std::vector<std::string>> recent_ids();
  // Between ticks that are too far apart, or well after the last.
  Result<bool> is_in_gap(Time time);

 private:
  struct Last {
    std::string gist;
    Time recorded_at;
    Time seen_at;
  };

  JobHistory(sqlite::Database database, Duration retention, uint64_t most_bytes,
             Time recorded_until)
      : database_(std::move(database)),
        retention_(retention),
        most_bytes_(most_bytes),
        now_(recorded_until) {}

  Result<std::optional<api::JobView>> find(const char* sql, const std::string& id, Time time);

  sqlite::Database database_;
  Duration retention_;
  uint64_t most_bytes_;
  Time now_;
  Time saved_until_;
  std::map<std::string, Last> last_;
  std::vector<api::JobView> unsaved_;
  std::vector<std::pair<Time, Time>> unsaved_gaps_;
};

}  // namespace fabricscope::analyzer
