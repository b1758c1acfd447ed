#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "common/sqlite/database.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// The analyzer's file: its place in the log with the incidents open there, and those resolved.
class IncidentStore {
 public:
  static Result<IncidentStore> open(const std::filesystem::path& path);

  Result<stored::Progress> load();
  // Both or neither, so that no incident is lost or opened twice across a crash.
  Result<> save(const stored::Progress& progress, const std::vector<api::Incident>& newly_resolved);
  // Those whose id begins with `id_prefix`, newest first.
  Result<std::vector<api::Incident>> resolved(std::string_view id_prefix = "");

 private:
  explicit IncidentStore(sqlite::Database database) : database_(std::move(database)) {}

  sqlite::Database database_;
};

}  // namespace fabricscope::analyzer
