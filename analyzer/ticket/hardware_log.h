#pragma once

#include <filesystem>
#include <map>
#include <span>

#include "analyzer/evidence/evidence.h"
#include "analyzer/incidents/rows.h"
#include "proto/ticket.pb.h"

namespace fabricscope::ticket {

// What was in each suspect's ports when an incident first named it. A repair changes that, and the
// part that failed is the one to be sent back.
class HardwareLog {
 public:
  static Result<HardwareLog> open(const std::filesystem::path& path);

  // Call on each tick of any engine, whatever its time. It counts once it has been saved.
  void note(const analyzer::Evidence& evidence, std::span<const stored::Tracked> tracked);
  Result<> save();
  // Empty for an incident of which nothing was recorded.
  Result<api::TicketRecord> of(const std::string& incident);

  analyzer::IncidentRows rows() { return {database_, "hardware"}; }

 private:
  struct Entry {
    api::TicketRecord record;
    api::Incident last;     // as it was when last looked at
    uint64_t suspects = 0;  // a digest of their names, and of its kind
    Time looked_at;
    int saves_unnoted = 0;
    bool unsaved = false;
  };

  explicit HardwareLog(sqlite::Database database) : database_(std::move(database)) {}

  sqlite::Database database_;
  std::map<std::string, Entry> entries_;  // of incidents that are open, or not yet saved
};

}  // namespace fabricscope::ticket
