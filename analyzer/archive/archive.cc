#include "analyzer/archive/archive.h"

#include "common/base/text.h"

namespace fabricscope::archive {
namespace {

constexpr const char* kRollupFile = "history.db";
constexpr const char* kEvidenceFile = "evidence.db";
constexpr const char* kIncidentFile = "analyzer.db";
constexpr const char* kHardwareFile = "hardware.db";
constexpr const char* kJournalFile = "recovery.db";
// Of the log's time, so that it keeps pace while the analyzer catches up.
constexpr Duration kPruneEvery = 10s;
// Some tens of megabytes.
constexpr size_t kMostUnsavedIncidents = 5000;

}  // namespace

Result<Archive::Files> Archive::Files::open(const std::filesystem::path& folder) {
  auto rollups = RollupStore::open(folder / kRollupFile);
  FABRICSCOPE_TRY(rollups);
  auto evidence = EvidenceLog::open(folder / kEvidenceFile);
  FABRICSCOPE_TRY(evidence);
  return Files{std::move(*rollups), std::move(*evidence)};
}

Archive::Archive(const RetentionSettings& settings, Files files, analyzer::IncidentStore& store,
                 analyzer::IncidentRows hardware, recovery::Journal& journal)
    : settings_(settings),
      rollups_(std::move(files.rollups)),
      evidence_(std::move(files.evidence)),
      store_(store),
      hardware_(hardware),
      journal_(journal),
      retention_(settings, store, {evidence_.rows(), hardware}, journal) {
  for (const char* file : {kRollupFile, kEvidenceFile, kIncidentFile, kHardwareFile, kJournalFile})
    failed_writes_[file] = 0;
  measure();
}

Result<> Archive::count_write(const char* file, Result<> outcome) {
  failed_writes_[file] += outcome ? 0 : 1;
  return outcome;
}

void Archive::follow(const char* file, const Result<>& outcome, Retry& retry) {
  if (count_write(file, outcome)) {
    retry.succeeded();
  } else {
    retry.failed(outcome.error().message);
  }
}

void Archive::on_tick(const analyzer::Engine& engine) {
  evidence_.note(engine);
  const auto wrote = rollups_.step(engine);
  if (!wrote) follow(kRollupFile, tl::unexpected(wrote.error()), rollup_retry_);
  if (wrote.value_or(false)) rollup_retry_.succeeded();
}

void Archive::save() { follow(kEvidenceFile, evidence_.save(), evidence_retry_); }

void Archive::prune(const analyzer::Engine& engine, std::span<const api::Incident> unsaved) {
  if (std::chrono::abs(engine.evidence().now() - pruned_at_) < kPruneEvery) return;
  pruned_at_ = engine.evidence().now();
  std::set<std::string> at_hand;
  for (const stored::Tracked& it : engine.tracker().tracked()) at_hand.insert(it.incident().id());
  for (const api::Incident& it : unsaved) at_hand.insert(it.id());
  follow(kIncidentFile, retention_.prune_incidents(at_hand), incident_pruning_retry_);
  follow(kJournalFile, retention_.prune_journal(), journal_pruning_retry_);
  const auto dropped = rollups().prune({.hours = 24 * settings_.hourly_days,
                                        .days = settings_.daily_days,
                                        .bytes = settings_.history_bytes});
  follow(kRollupFile, dropped.map([&](int64_t rows) { rollups_dropped_ += rows; }),
         rollup_pruning_retry_);
  measure();
}

void Archive::bound(std::vector<api::Incident>& unsaved) {
  if (unsaved.size() <= kMostUnsavedIncidents) return;
  const size_t excess = unsaved.size() - kMostUnsavedIncidents;
  unsaved.erase(unsaved.begin(), unsaved.begin() + static_cast<ptrdiff_t>(excess));
  incidents_missed_ += excess;
}

void Archive::measure() {
  const auto note = [&](const char* file, const Result<uint64_t>& bytes) {
    bytes_.erase(file);
    if (bytes) bytes_[file] = *bytes;
  };
  note(kRollupFile, rollups().bytes());
  note(kEvidenceFile, evidence_.rows().bytes());
  note(kIncidentFile, store_.bytes());
  note(kHardwareFile, hardware_.bytes());
  note(kJournalFile, journal_.bytes());
}

std::vector<std::string> Archive::warnings() const {
  std::vector<std::string> texts;
  for (const Retry* it : {&rollup_retry_, &evidence_retry_, &rollup_pruning_retry_,
                          &incident_pruning_retry_, &journal_pruning_retry_}) {
    if (!it->problem().empty())
      texts.push_back(fmt::format("The analyzer {}.", printable(it->problem())));
  }
  return texts;
}

void Archive::describe(Scrape& scrape) const {
  for (const auto& [file, bytes] : bytes_) {
    scrape.gauge("analyzer_store_bytes", "What is in use of a file that has a limit.",
                 static_cast<double>(bytes), {{"file", file}});
  }
  for (const auto& [file, count] : failed_writes_) {
    scrape.counter("analyzer_store_failed_writes_total", "Writes to a file that failed.",
                   count + (file == kJournalFile ? journal_.failed_commits() : 0),
                   {{"file", file}});
  }
  const Retention::Dropped& dropped = retention_.dropped();
  for (const auto& [what, count] : {std::pair("incidents_for_age", dropped.incidents_for_age),
                                    {"incidents_for_size", dropped.incidents_for_size},
                                    {"actions_and_silences", dropped.journal_entries},
                                    {"history_rows", rollups_dropped_}}) {
    scrape.counter("analyzer_retention_dropped_total", "What retention has dropped.", count,
                   {{"what", what}});
  }
  for (const auto& [what, count] : {std::pair("history_minutes", rollups_.minutes_missed()),
                                    {"evidence_samples", evidence_.samples_missed()},
                                    {"resolved_incidents", incidents_missed_},
                                    {"damaged_history_rows", rollups_.store().damaged_rows()}}) {
    scrape.counter("analyzer_archive_missed_total",
                   "What could not be written to the archive, or read from it.", count,
                   {{"what", what}});
  }
}

}  // namespace fabricscope::archive
