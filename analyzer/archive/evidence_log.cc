#include "analyzer/archive/evidence_log.h"

#include <array>

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "analyzer/archive/evidence_sample.h"

namespace fabricscope::archive {
namespace {

namespace streams = google::protobuf::io;

// `message` is a KeptEvidence in gzip, or empty. The rest is an Entry's, with `since` in
// microseconds.
constexpr std::array kEvidenceSteps = {R"sql(
  CREATE TABLE evidence (incident TEXT PRIMARY KEY, diagnosis TEXT NOT NULL, since INTEGER NOT NULL,
                         looks INTEGER NOT NULL, subject TEXT NOT NULL, suspect TEXT NOT NULL,
                         lost INTEGER NOT NULL, message BLOB NOT NULL);
)sql"};
constexpr sqlite::Schema kEvidenceSchema{"evidence", 0x46534531, kEvidenceSteps};  // "FSE1"

// At once, for a fault that routing goes round; when the neighbours have made a routine report; and
// as the window fills, for a faint one.
constexpr std::array<Duration, 4> kLooksAfter = {0s, 12s, 45s, 105s};
// Each takes up to about 10 ms.
constexpr size_t kMostLooksATick = 2;
// While the file cannot be written.
constexpr size_t kMostUnsavedBytes = 32 << 20;
constexpr size_t kMostEntries = 50'000;
// Two engines take turns, and either may cause some saves between the other's ticks.
constexpr int kSavesRememberedFor = 8;

std::string pack_sample(const api::KeptEvidence& kept) {
  std::string bytes;
  streams::StringOutputStream output(&bytes);
  streams::GzipOutputStream::Options options;
  options.compression_level = 1;
  streams::GzipOutputStream packer(&output, options);
  kept.SerializeToZeroCopyStream(&packer);
  packer.Close();
  return bytes;
}

bool unpack_sample(std::string_view bytes, api::KeptEvidence& kept) {
  streams::ArrayInputStream input(bytes.data(), static_cast<int>(bytes.size()));
  streams::GzipInputStream unpacker(&input);
  return kept.ParseFromZeroCopyStream(&unpacker) && unpacker.ZlibErrorCode() == Z_STREAM_END;
}

}  // namespace

Result<EvidenceLog> EvidenceLog::open(const std::filesystem::path& path) {
  auto database = sqlite::Database::open(path, kEvidenceSchema);
  FABRICSCOPE_TRY(database);
  return EvidenceLog(std::move(*database));
}

EvidenceLog::Entry* EvidenceLog::entry_of(const std::string& incident) {
  if (const auto held = entries_.find(incident); held != entries_.end()) return &held->second;
  Entry entry;
  const auto read = database_.query(
      "SELECT diagnosis, since, looks, subject, suspect, lost FROM evidence WHERE incident = ?",
      {incident}, [&](const sqlite::Row& row) {
        entry = {std::string(row.bytes(0)), from_micros(row.integer(1)), row.integer(2),
                 std::string(row.bytes(3)), std::string(row.bytes(4)),   row.integer(5)};
        return false;
      });
  if (!read || entries_.size() >= kMostEntries) return nullptr;
  return &(entries_[incident] = std::move(entry));
}

void EvidenceLog::note(const analyzer::Engine& engine) {
  const Time now = engine.evidence().now();
  std::vector<std::pair<Entry*, const stored::Tracked*>> due;
  for (const stored::Tracked& it : engine.tracker().tracked()) {
    Entry* entry = it.incident().state() == "open" ? entry_of(it.incident().id()) : nullptr;
    if (entry == nullptr) continue;
    entry->saves_unnoted = 0;
    std::string diagnosis = it.incident().kind() + " " + it.incident().suspects(0).name();
    if (diagnosis != entry->diagnosis) {
      entry->diagnosis = std::move(diagnosis);
      entry->since = now;
      entry->looks = 0;
    }
    const auto looks = static_cast<size_t>(entry->looks);
    if (looks < kLooksAfter.size() && std::chrono::abs(now - entry->since) >= kLooksAfter[looks])
      due.emplace_back(entry, &it);
  }
  // In a storm, those that have no sample go first.
  std::ranges::stable_sort(due, {}, [](const auto& it) {
    return std::pair(!it.first->subject.empty(), it.first->looks);
  });
  due.resize(std::min(due.size(), kMostLooksATick));
  for (const auto& [entry, tracked] : due) look(engine, *tracked, *entry);
}

void EvidenceLog::look(const analyzer::Engine& engine, const stored::Tracked& tracked,
                       Entry& entry) {
  ++entry.looks;
  entry.has_changed = true;
  if (unsaved_bytes_ > kMostUnsavedBytes) {
    ++samples_missed_;
    return;
  }
  const auto kept = sample_evidence(engine, tracked.incident());
  if (!kept) return;
  const auto lost = static_cast<int64_t>(losses_in(*kept));
  // A cable that is taken down for its repair has no flows, and says nothing of what was wrong.
  const bool is_of_the_same = entry.subject == tracked.subjects(0) &&
                              (entry.suspect == kept->suspect() || kept->kind() == "link_down");
  if (is_of_the_same && lost < entry.lost) return;
  entry.subject = tracked.subjects(0);
  entry.suspect = kept->suspect();
  entry.lost = lost;
  unsaved_bytes_ -= entry.unsaved.size();
  entry.unsaved = pack_sample(*kept);
  unsaved_bytes_ += entry.unsaved.size();
}

Result<> EvidenceLog::write(const std::string& incident, const Entry& entry) {
  return database_.execute(
      "INSERT INTO evidence VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET "
      "diagnosis = ?2, since = ?3, looks = ?4, subject = ?5, suspect = ?6, lost = ?7, "
      "message = iif(length(?8) > 0, ?8, message)",
      {incident, entry.diagnosis, to_micros(entry.since), entry.looks, entry.subject, entry.suspect,
       entry.lost, sqlite::Blob{entry.unsaved}});
}

Result<> EvidenceLog::save() {
  if (std::ranges::any_of(entries_, [](const auto& it) { return it.second.has_changed; })) {
    FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
      for (const auto& [id, entry] : entries_) {
        if (entry.has_changed) FABRICSCOPE_TRY(write(id, entry));
      }
      return {};
    }));
  }
  for (auto& [id, entry] : entries_) {
    entry.has_changed = false;
    std::string().swap(entry.unsaved);
    ++entry.saves_unnoted;
  }
  unsaved_bytes_ = 0;
  std::erase_if(entries_,
                [](const auto& it) { return it.second.saves_unnoted > kSavesRememberedFor; });
  return {};
}

Result<std::optional<api::KeptEvidence>> EvidenceLog::of(const std::string& incident) {
  const auto held = entries_.find(incident);
  std::string bytes = held == entries_.end() ? "" : held->second.unsaved;
  if (bytes.empty()) {
    FABRICSCOPE_TRY(database_.query("SELECT message FROM evidence WHERE incident = ?", {incident},
                                    [&](const sqlite::Row& row) {
                                      bytes = row.bytes(0);
                                      return false;
                                    }));
  }
  if (bytes.empty()) return std::nullopt;
  api::KeptEvidence kept;
  if (!unpack_sample(bytes, kept))
    return fail("{}: the evidence of {} is damaged", database_.path(), incident);
  return kept;
}

}  // namespace fabricscope::archive
