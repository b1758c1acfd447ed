#include "analyzer/job_history/job_history.h"

#include <array>

#include "analyzer/job_history/job_view.h"
#include "common/base/timestamp.h"
#include "common/sqlite/excess.h"

namespace fabricscope::analyzer {
namespace {

// Times are in whole seconds.
constexpr std::array kJobSchemaSteps = {R"sql(
  CREATE TABLE entries (job TEXT NOT NULL, at INTEGER NOT NULL, message BLOB NOT NULL,
                        PRIMARY KEY (job, at));
  CREATE INDEX entries_by_age ON entries (at);
  CREATE TABLE gaps (began INTEGER PRIMARY KEY, ended INTEGER NOT NULL);
  CREATE TABLE recorded (only_row INTEGER PRIMARY KEY CHECK (only_row = 1), until INTEGER NOT NULL);
)sql"};
constexpr sqlite::Schema kJobSchema{"job history", 0x46534a31, kJobSchemaSteps};  // "FSJ1"

// While the file cannot be written. The time beyond them becomes a gap.
constexpr size_t kMostUnsavedEntries = 50'000;

int64_t whole_seconds(Time time) { return to_timestamp(time).seconds(); }

// Changes with the conclusion, and not with the figures behind it.
std::string gist_of(const LiveJob& job, const api::JobNetwork& network) {
  size_t hosts = 0;
  for (const std::string& host : job.hosts) hosts += std::hash<std::string>()(host);
  std::string gist =
      fmt::format("{} {} {} {} {} {}", job.declared.started_us(), job.has_ended(),
                  job.declared.suspended(), hosts, job.errors.size(), network.verdict());
  for (const std::string& id : network.incidents()) gist += id;
  for (const jobs::JobFinding& finding : job.findings) {
    gist += fmt::format("|{} {}", static_cast<int>(finding.verdict), finding.warnings.size());
    for (const jobs::Culprit& it : finding.culprits)
      gist += fmt::format(" {}@{}", it.rank.value_or(0), it.host);
  }
  return gist;
}

}  // namespace

Result<JobHistory> JobHistory::open(const std::filesystem::path& path, Duration retention,
                                    uint64_t most_bytes) {
  auto database = sqlite::Database::open(path, kJobSchema);
  FABRICSCOPE_TRY(database);
  const auto until = database->integer("SELECT until FROM recorded");
  FABRICSCOPE_TRY(until);
  return JobHistory(std::move(*database), retention, most_bytes, Time(*until * 1s));
}

void JobHistory::begin_tick(Time now) {
  std::erase_if(last_, [&](const auto& it) { return it.second.seen_at < now_; });
  const bool is_full = unsaved_.size() >= kMostUnsavedEntries;
  if (now_ != Time() && (is_full || now - now_ > kLongestTickGap)) {
    if (unsaved_gaps_.empty() || unsaved_gaps_.back().second != now_)
      unsaved_gaps_.emplace_back(now_, now);
    unsaved_gaps_.back().second = now;
    last_.clear();
  }
  now_ = now;
}

void JobHistory::record(const LiveJob& job, const api::JobNetwork& network) {
  Last& last = last_[job.id()];
  last.seen_at = now_;
  const Duration age = now_ - last.recorded_at;
  if (age < kShortestEntry || unsaved_.size() >= kMostUnsavedEntries) return;
  std::string gist = gist_of(job, network);
  if (gist == last.gist && age < kRestateEvery) return;
  last.gist = std::move(gist);
  last.recorded_at = now_;
  unsaved_.push_back(view_of(job, network, now_));
}

Result<> JobHistory::save() {
  if (unsaved_.empty() && saved_until_ == now_) return {};
  FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
    for (const api::JobView& it : unsaved_) {
      FABRICSCOPE_TRY(
          database_.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)",
                            {it.id(), it.at().seconds(), sqlite::Blob{it.SerializeAsString()}}));
    }
    for (const auto& [began, ended] : unsaved_gaps_) {
      FABRICSCOPE_TRY(database_.execute("INSERT OR REPLACE INTO gaps VALUES (?, ?)",
                                        {whole_seconds(began), whole_seconds(ended)}));
    }
    // A gap ages nothing, so neither does a clock that jumps.
    int64_t oldest = whole_seconds(now_ - retention_);
    FABRICSCOPE_TRY(database_.query("SELECT began, ended FROM gaps ORDER BY began DESC", {},
                                    [&](const sqlite::Row& row) {
                                      if (row.integer(1) <= oldest) return false;
                                      oldest -= row.integer(1) - row.integer(0);
                                      return true;
                                    }));
    const auto excess =
        sqlite::end_of_excess(database_, most_bytes_, "entries", "at", unsaved_.size());
    FABRICSCOPE_TRY(excess);
    FABRICSCOPE_TRY(
        database_.execute("DELETE FROM entries WHERE at < ?", {std::max(oldest, *excess)}));
    FABRICSCOPE_TRY(database_.execute("DELETE FROM gaps WHERE ended < ?", {oldest}));
    return database_.execute("INSERT OR REPLACE INTO recorded VALUES (1, ?)",
                             {whole_seconds(now_)});
  }));
  unsaved_.clear();
  unsaved_gaps_.clear();
  saved_until_ = now_;
  return {};
}

Result<std::optional<api::JobView>> JobHistory::find(const char* sql, const std::string& id,
                                                     Time time) {
  std::optional<api::JobView> found;
  bool sound = true;
  FABRICSCOPE_TRY(database_.query(sql, {id, whole_seconds(time)}, [&](const sqlite::Row& row) {
    const std::string_view bytes = row.bytes(0);
    return sound = found.emplace().ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  }));
  if (!sound) return fail("{}: an entry of job '{}' is damaged", database_.path(), id);
  return found;
}

Result<std::optional<api::JobView>> JobHistory::until(const std::string& id, Time time) {
  const auto unsaved = std::find_if(unsaved_.rbegin(), unsaved_.rend(), [&](const auto& it) {
    return it.id() == id && from_timestamp(it.at()) <= time;
  });
  if (unsaved != unsaved_.rend()) return *unsaved;
  return find("SELECT message FROM entries WHERE job = ? AND at <= ? ORDER BY at DESC LIMIT 1", id,
              time);
}

Result<std::optional<api::JobView>> JobHistory::after(const std::string& id, Time time) {
  auto saved =
      find("SELECT message FROM entries WHERE job = ? AND at > ? ORDER BY at LIMIT 1", id, time);
  if (!saved || *saved) return saved;
  const auto unsaved = std::find_if(unsaved_.begin(), unsaved_.end(), [&](const auto& it) {
    return it.id() == id && from_timestamp(it.at()) > time;
  });
  if (unsaved != unsaved_.end()) return *unsaved;
  return std::nullopt;
}

Result<std::vector<std::string>> JobHistory::recent_ids() {
  std::vector<std::string> ids;
  for (const auto& [id, last] : last_) ids.push_back(id);
  FABRICSCOPE_TRY(database_.query(
      "SELECT DISTINCT job FROM (SELECT job FROM entries ORDER BY at DESC LIMIT 20000)", {},
      [&](const sqlite::Row& row) {
        ids.emplace_back(row.bytes(0));
        return true;
      }));
  return ids;
}

Result<bool> JobHistory::is_in_gap(Time time) {
  if (time > now_ + kLongestTickGap) return true;
  const int64_t second = whole_seconds(time);
  for (const auto& [began, ended] : unsaved_gaps_) {
    if (whole_seconds(began) < second && second < whole_seconds(ended)) return true;
  }
  const auto gaps =
      database_.integer("SELECT count(*) FROM gaps WHERE began < ?1 AND ?1 < ended", {second});
  FABRICSCOPE_TRY(gaps);
  return *gaps > 0;
}

}  // namespace fabricscope::analyzer
