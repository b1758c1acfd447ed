#include "analyzer/ticket/hardware_log.h"

#include <algorithm>
#include <array>

#include "analyzer/ticket/ends.h"
#include "common/base/text.h"

namespace fabricscope::ticket {
namespace {

constexpr std::array kHardwareSteps = {R"sql(
  CREATE TABLE hardware (incident TEXT PRIMARY KEY, message BLOB NOT NULL);
)sql"};
constexpr sqlite::Schema kHardwareSchema{"analyzer", 0x46535431, kHardwareSteps};  // "FST1"

// A serial number may first be read after the incident has opened.
constexpr Duration kLookAgainAfter = 10s;
// The suspects and the flows of a long incident keep changing. Its first suspect is always kept.
constexpr size_t kMostEndsKept = 512;
// Two engines take turns, and either may cause some saves between the other's ticks.
constexpr int kSavesHeldFor = 8;
// While the file cannot be written.
constexpr size_t kMostIncidentsHeld = 10'000;

std::span<const api::Suspect* const> first_suspects(const api::Incident& incident) {
  return {incident.suspects().data(),
          static_cast<size_t>(std::min(incident.suspects_size(), kMostSuspects))};
}

// Returns whether that changed the record.
bool keep_end(const analyzer::Evidence& evidence, const std::string& name, bool is_still_seen,
              api::TicketRecord& record) {
  const auto kept = record.ends().find(name);
  const bool is_new = kept == record.ends().end();
  if (!is_new && (!is_still_seen || !kept->second.transceiver().empty())) return false;
  auto end = read_end(evidence, name);
  if (!end || (!is_new && end->transceiver().empty())) return false;
  end->set_source("recorded");
  (*record.mutable_ends())[name] = std::move(*end);
  return true;
}

bool keep_ends(const analyzer::Evidence& evidence, const stored::Tracked& tracked,
               api::TicketRecord& record) {
  const bool is_still_seen = tracked.last_found_us() == to_micros(evidence.now());
  bool changed = false;
  const auto keep = [&](const std::vector<std::string>& names) {
    for (const std::string& it : names) changed |= keep_end(evidence, it, is_still_seen, record);
    return record.ends().size() < kMostEndsKept;
  };
  for (const api::Suspect* it : first_suspects(tracked.incident())) {
    if (!keep(ends_around(evidence.topology(), *it))) return changed;
  }
  keep(flow_ends(tracked.incident()));
  return changed;
}

// A cable that is disabled or pulled for its repair is merely down, to the detectors.
bool keep_diagnosis(const api::Incident& last, const api::Incident& incident,
                    api::TicketRecord& record) {
  if (incident.kind() != "link_down") {
    const bool had_one = record.has_before_down();
    record.clear_before_down();
    return had_one;
  }
  if (last.suspects().empty() || last.kind() == "link_down") return false;
  *record.mutable_before_down() = last;
  record.mutable_before_down()->clear_timeline();
  return true;
}

}  // namespace

Result<HardwareLog> HardwareLog::open(const std::filesystem::path& path) {
  auto database = sqlite::Database::open(path, kHardwareSchema);
  FABRICSCOPE_TRY(database);
  return HardwareLog(std::move(*database));
}

void HardwareLog::note(const analyzer::Evidence& evidence,
                       std::span<const stored::Tracked> tracked) {
  const Time now = evidence.now();
  for (const stored::Tracked& it : tracked) {
    const api::Incident& incident = it.incident();
    if (incident.state() != "open") continue;
    if (!entries_.contains(incident.id())) {
      if (entries_.size() >= kMostIncidentsHeld) continue;
      auto earlier = of(incident.id());
      // Beginning again would put the present in the place of what cannot be read.
      if (!earlier) continue;
      entries_[incident.id()].record = std::move(*earlier);
    }
    Entry& entry = entries_.at(incident.id());
    entry.saves_unnoted = 0;
    uint64_t suspects = stable_hash(incident.kind());
    for (const api::Suspect* suspect : first_suspects(incident))
      suspects += stable_hash(suspect->name());
    if (std::exchange(entry.suspects, suspects) == suspects &&
        std::chrono::abs(now - entry.looked_at) < kLookAgainAfter)
      continue;
    entry.looked_at = now;
    entry.unsaved |= keep_ends(evidence, it, entry.record);
    entry.unsaved |= keep_diagnosis(entry.last, incident, entry.record);
    entry.last = incident;
  }
}

Result<> HardwareLog::save() {
  const auto write = [&]() -> Result<> {
    for (const auto& [id, entry] : entries_) {
      if (!entry.unsaved) continue;
      FABRICSCOPE_TRY(database_.execute("INSERT OR REPLACE INTO hardware VALUES (?, ?)",
                                        {id, sqlite::Blob{entry.record.SerializeAsString()}}));
    }
    return {};
  };
  if (std::ranges::any_of(entries_, [](const auto& it) { return it.second.unsaved; }))
    FABRICSCOPE_TRY(database_.transaction(write));
  for (auto& [id, entry] : entries_) {
    entry.unsaved = false;
    ++entry.saves_unnoted;
  }
  std::erase_if(entries_, [](const auto& it) { return it.second.saves_unnoted > kSavesHeldFor; });
  return {};
}

Result<api::TicketRecord> HardwareLog::of(const std::string& incident) {
  if (const auto held = entries_.find(incident); held != entries_.end()) return held->second.record;
  api::TicketRecord record;
  bool sound = true;
  FABRICSCOPE_TRY(database_.query(
      "SELECT message FROM hardware WHERE incident = ?", {incident}, [&](const sqlite::Row& row) {
        const std::string_view bytes = row.bytes(0);
        return sound = record.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
      }));
  if (!sound) return fail("{}: the hardware of {} is damaged", database_.path(), incident);
  return record;
}

}  // namespace fabricscope::ticket
